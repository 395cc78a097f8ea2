#pragma once

#include "sessions/workspace/session_files.h"

/* A checkpoint's files, to which a session's can be returned. A small workspace is copied into the
 * checkpoint's directory. Views, and the references to large trees' frozen copies, lie in a second
 * one, whose name ends with KEPT_FILES_SUFFIX. Starts as {0}. Those that take a directory block. */
struct kept_files {
    struct timespec taken_at;
    int64_t plain_bytes; /* of the trees that were simply copied */
    int64_t live_bytes;  /* what the others would have taken, if they had been too */
    json_t *layers;      /* the bytes of each that it has, by id; or NULL */

    /* These are not stored. */
    struct string_list keys;
    struct baseline *baselines;
};

#define KEPT_FILES_SUFFIX ".parts"

/* `directory` must exist. `paid` is as in struct capture. */
bool kept_files_take(struct kept_files *kept, const struct state_dir *state,
                     const struct session_files *files, const char *directory, const json_t *paid,
                     struct copy_tree *copy_tree, struct error *err);

/* As copy_tree_restore. A view's base stays as it is. */
bool kept_files_restore(const struct kept_files *kept, const struct state_dir *state,
                        const char *directory, const struct session_files *files,
                        struct error *err);

/* By how much the session's files would grow, at most. */
int64_t kept_files_measure_growth(const struct state_dir *state, const char *directory,
                                  const struct session_files *files);

/* The sum of an object such as `layers`. */
int64_t kept_files_add_up(json_t *layers);

bool kept_files_remove(const struct state_dir *state, const char *directory, struct error *err);
void kept_files_clear(struct kept_files *kept);
