#pragma once

#include "protocol/base/buffer.h"
#include "sessions/workspace/draft.h"
#include "sessions/workspace/files.h"

/* For a request that takes several actions on a workspace, with decisions between them: the
 * caller's own steps run on the workspace's threads, as one file operation. */
struct file_work;

/* `release` runs on a thread once the work is closed and its last step has ended. */
struct file_work *file_work_open(const struct workspace *workspace, void (*release)(void *context),
                                 void *context, struct error *err);

/* Runs `step` on a thread, and then `done` on the loop, with NULL or the step's error. One step
 * runs at a time. */
void file_work_run(struct file_work *work, bool (*step)(void *context, struct error *err),
                   void (*done)(void *context, const struct error *err));

/* No `done` runs after this, and a step's next file_work_read or file_work_perform fails. */
void file_work_close(struct file_work *work);

/* The rest is for steps. A path is as place_clean_path gives it. */

/* As a file task. Clear the zeroed `result` afterwards; it may be NULL. */
bool file_work_perform(struct file_work *work, const struct file_request *request,
                       struct file_result *result, struct error *err);

struct file_facts {
    struct stat status; /* of a link's target; of the link if that is missing or out of reach */
    bool is_writable;   /* by its mode and its mount */
};

bool file_work_inspect(struct file_work *work, const char *path, struct file_facts *facts,
                       struct error *err);

/* Opens a regular file for reading. */
int file_work_open_file(struct file_work *work, const char *path, struct stat *status,
                        struct error *err);

/* Appends up to `max_bytes` from `offset` on: fewer only at the file's end. */
bool file_work_read(struct file_work *work, int fd, int64_t offset, size_t max_bytes,
                    struct buffer *out, struct error *err);

/* One that is open. It may outlast the work, and be continued by another's steps. */
struct draft *file_work_begin_draft(struct file_work *work, const char *path,
                                    uint64_t expected_bytes, struct error *err);

/* For the functions of draft.h. */
const struct reach *file_work_reach(const struct file_work *work);
