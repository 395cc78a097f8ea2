#pragma once

#include <sys/queue.h>

#include "protocol/base/worker.h"
#include "sessions/workspace/owner_slots.h"
#include "sessions/workspace/place.h"
#include "sessions/workspace/workspace.h"

/* What the operations of this folder share. */

struct workspaces {
    struct event_base *loop;
    const struct state_dir *state;
    struct workers *workers;
    int64_t reserve_bytes;
    struct owner_slots jobs;
    struct owner_slots dir_watches;
    LIST_HEAD(, space) spaces;
    LIST_HEAD(, hold) holds;
    LIST_HEAD(, job) all_jobs;
    LIST_HEAD(, file_edit) edits;
    TAILQ_HEAD(job_queue, job) held_up; /* their next steps wait for a hold to end */
};

/* See hold.h. */
struct hold {
    LIST_ENTRY(hold) link;
    struct workspaces *host;
    char *directory;
    bool is_stalled;
    struct error why;
    void (*give_up)(void *context);
    void *context;
};

/* The first member of an operation, which takes steps on a thread, one at a time. While a step
 * runs, the loop may use only those members of the operation that the step does not. */
struct job {
    struct workspaces *host;
    char *owner;
    char *directory;
    char *path; /* clean */
    struct reach reach;

    bool (*work)(struct job *job, struct error *err);
    void (*done)(struct job *job, const struct error *err); /* NULL for success */
    void (*clear)(struct job *job); /* on a thread, since even closing a file can block */
    TAILQ_ENTRY(job) link;
    LIST_ENTRY(job) among_all;
    bool was_overtaken; /* a hold began during its latest step */
    bool is_held_up;
    bool is_running; /* or held up */
    bool is_dropped;
    bool has_failed;
    struct error error;
};

/* As place_clean_path, for all that the workspace reaches. */
char *job_clean_path(const struct workspace *workspace, const char *path, struct error *err);

/* Allocates an operation of `size` bytes. Fails on a bad path, or past its owner's share. */
void *job_new(size_t size, const struct workspace *workspace, const char *path,
              void (*clear)(struct job *job), struct error *err);

void job_run(struct job *job, bool (*work)(struct job *job, struct error *err),
             void (*done)(struct job *job, const struct error *err));

/* No `done` runs after this. The operation is freed once any step has ended. */
void job_drop(struct job *job);

/* NULL if nothing holds that workspace. */
const struct hold *jobs_find_hold(const struct workspaces *host, const char *directory);

/* Tells the jobs in that workspace that a hold has begun. */
void jobs_overtake(struct workspaces *host, const char *directory);

/* Takes the steps that need wait for a hold no longer. */
void jobs_resume(struct workspaces *host);
