#pragma once

#include <sys/queue.h>

#include "protocol/base/worker.h"
#include "sessions/workspace/workspace.h"

/* What the operations of this folder share. */

struct workspaces {
    struct event_base *loop;
    const struct state_dir *state;
    struct workers *workers;
    int64_t reserve_bytes;
    size_t job_count;
    size_t lookout_count;
    LIST_HEAD(, space) spaces;
};

/* The first member of an operation, which takes steps on a thread, one at a time. While a step
 * runs, the loop may use only those members of the operation that the step does not. */
struct job {
    struct workspaces *host;
    char *directory;
    char *path; /* clean */
    int root_fd;

    bool (*work)(struct job *job, struct error *err);
    void (*done)(struct job *job, const struct error *err); /* NULL for success */
    void (*clear)(struct job *job); /* on a thread, since even closing a file can block */
    bool is_running;
    bool is_dropped;
    bool has_failed;
    struct error error;
};

/* Allocates an operation of `size` bytes. Fails on a bad path, or if too many are under way. */
void *job_new(size_t size, const struct workspace *workspace, const char *path,
              void (*clear)(struct job *job), struct error *err);

void job_run(struct job *job, bool (*work)(struct job *job, struct error *err),
             void (*done)(struct job *job, const struct error *err));

/* No `done` runs after this. The operation is freed once any step has ended. */
void job_drop(struct job *job);
