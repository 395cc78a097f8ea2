#pragma once

#include "gateway/fronts/jupyter/contents/task.h"

/* Describing what is at a path. These block. */

struct model {
    const char *path;
    struct file_facts facts;
    const char *type;     /* NULL to go by the facts and the name */
    const char *format;   /* NULL unless content is to follow */
    const char *mimetype; /* of a file whose name does not tell; may be NULL */
};

/* Appends an object that lacks "content", the hash and its end. */
void model_open(const struct model *model, struct buffer *out);

/* `hash` may be NULL. */
void model_close(const char *hash, struct buffer *out);

/* Both, with no content. */
void model_write(const struct model *model, struct buffer *out);

/* Makes it the answer to a request that has changed something. */
void model_answer(struct task *task, const struct model *model);
bool model_answer_path(struct task *task, const char *path, struct error *err);

int64_t model_modified_us(const struct stat *status);

/* The last part of a path, and what comes before it. The caller frees the last two. */
const char *model_name(const char *path);
char *model_folder(const char *path);
char *model_join(const char *folder, const char *name);

/* S_IFREG, S_IFDIR or the like, and 0 if nothing can be found there. */
mode_t model_kind(struct task *task, const char *path);

/* An ERROR_NOT_FOUND unless that is a directory. */
bool model_check_folder(struct task *task, const char *folder, struct error *err);
bool model_check_parent(struct task *task, const char *path, struct error *err);
