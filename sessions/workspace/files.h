#pragma once

#include "sessions/workspace/workspace.h"

/* What can be done to a workspace's names. Links that stay inside are followed, except at the end
 * of a path that is described, moved, deleted or made a link. */
struct file_task;

enum file_action {
    FILE_STAT,
    FILE_LIST,
    FILE_MKDIR, /* with its parents; a directory that exists is no error */
    FILE_MOVE,  /* making the parents of `to`; between mounts, an ERROR_CONFLICT with EXDEV */
    FILE_DELETE,
    FILE_CHMOD, /* of a file or a directory, but not the top of the workspace or of a mount */
    FILE_LINK,  /* makes a symbolic link, and its parents */
};

struct file_request {
    enum file_action action;
    const char *path;
    bool wants_details; /* see struct file_entry */

    bool follows; /* FILE_STAT: describes what a link leads to */

    const char *after; /* FILE_LIST: a name, or NULL for the first page */
    size_t limit;      /* at least 1 */
    bool skips_hidden;

    const char *to;  /* FILE_MOVE */
    bool overwrites; /* FILE_LINK too */

    const char *target; /* FILE_LINK: any text, since it is only stored */
    mode_t mode;        /* FILE_CHMOD: within 0777 */

    bool is_recursive; /* FILE_DELETE */
};

/* A page in the order of the names' bytes; nothing for FILE_DELETE; otherwise one entry. */
struct file_result {
    struct file_entry *entries;
    size_t count;
    char *next;  /* the `after` of the next page, or NULL */
    bool is_new; /* FILE_MKDIR and FILE_LINK */
};

void file_result_clear(struct file_result *result);

/* What a task does on its thread, for file_work.h. The request's paths are clean. */
struct reach;
bool file_request_perform(const struct reach *reach, const struct file_request *request,
                          struct file_result *result, struct error *err);

/* `done` gets a result or an error, which last only for the call, and that ends the task. */
struct file_task *file_task_start(const struct workspace *workspace,
                                  const struct file_request *request,
                                  void (*done)(void *context, const struct file_result *result,
                                               const struct error *err),
                                  void *context, struct error *err);

/* `done` will not run, but the action may still take place. Accepts NULL. */
void file_task_cancel(struct file_task *task);
