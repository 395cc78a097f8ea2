#pragma once

#include "gateway/fronts/jupyter/contents/common.h"
#include "gateway/fronts/jupyter/contents/unfinished.h"
#include "gateway/fronts/jupyter/registry.h"

#define CONTENTS_MAX_BYTES (256 * MIB) /* of a request's body, and of a notebook */

struct contents {
    struct registry *registry;
    struct common *common;
    struct unfinished_list unfinished;
};

/* One request of /api/contents. Its step runs on a thread, does all the work, and leaves the answer
 * here. Nothing of a file is parsed or encoded on the loop. */
struct task;
typedef bool task_step(struct task *task, struct error *err);

struct task {
    struct file_work *work;
    struct share share;
    const char *key; /* see common_key */
    char *owner;
    struct string_list mounts; /* their paths in the workspace */

    /* What is asked. Members that the request lacks are NULL. */
    char *path; /* clean */
    bool allows_hidden;
    char *type;
    char *format;
    char *extension;
    char *other_path; /* clean: a copy's source, or a new name */
    bool wants_content;
    bool wants_hash;
    struct buffer body;
    struct unfinished upload; /* of this path; what is left here waits for its next chunk */

    /* The answer. */
    int status;
    const char *bad_request; /* with an error: jupyter_server's own word for its reason */
    char *location;          /* beneath /api/contents */
    int64_t modified_us;     /* for the header; -1 for none */
    struct buffer answer;
    task_step *more; /* refills `answer` once that is sent; NULL after the last */
    void *reading;   /* for `more` */
    void (*reading_free)(void *reading);

    /* For subscribers. */
    const char *action;
    char *action_path;
    char *source_path;

    /* The loop's own. */
    struct contents *contents;
    char *workspace;
    task_step *step;
    struct http_request *request;
    struct http_stream *stream;
    size_t sent;
    size_t body_room;
    bool is_running;
};

/* For the loop. One of the three after it must follow. */
struct task *task_new(const struct call *call, struct error *err);
void task_run(struct task *task, task_step *step);
void task_run_with_body(struct task *task, task_step *step);
void task_close(struct task *task);

/* A client's path as the task's own are, which the caller frees. "~" is only a name here. */
char *task_clean_path(const char *path, struct error *err);

/* A name that starts with a dot is hidden, unless the request says otherwise. */
bool task_path_is_hidden(const char *path);
bool task_allows_hidden(const struct http_request *request);
bool task_hides(const struct task *task, const char *path);

/* For steps. `source_path` may be NULL. */
void task_note(struct task *task, const char *action, const char *path, const char *source_path);
