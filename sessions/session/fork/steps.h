#pragma once

#include "sessions/executions/public.h"
#include "sessions/session/events.h"
#include "sessions/session/fork/operation.h"
#include "sessions/session/own_files.h"
#include "sessions/workspace/public.h"

/* What operations are made of. Each step calls `next` from the loop, or else fails the operation;
 * so does the loss of the session's first kernel. One step runs at a time. */

typedef void operation_step(struct operation *operation);

/* The first member of each kind of operation, which is allocated whole. */
struct operation {
    struct session *session; /* these two are NULL once the kernel has gone */
    struct kernel *kernel;
    struct manager *manager;
    struct operation_caller caller;
    char *actor;
    json_t *not_carried;
    struct uuid seed;
    bool has_seed;     /* it is ended with the operation, unless it is handed over */
    bool needs_caller; /* it fails once it is abandoned */
    struct copy_tree copy_tree;
    struct file_source source; /* the session's files, from operation_open_files on */

    /* Optional. Undoes or frees what is the kind's own, before `done`. */
    void (*conclude)(struct operation *operation, bool succeeded);

    struct observer observer;
    struct session_observer ends; /* in its place, where there is no kernel */
    struct barrier barrier;
    struct timer *timer;
    struct query *query;
    bool is_making_seed; /* the kernel has been asked for `seed`, and has not said that it is there
                          */
    operation_step *next;
    bool is_working; /* on a thread, so that it cannot be freed */
    bool (*work)(struct operation *operation, struct error *err);
    bool work_failed;
    struct error work_error;
    bool has_failed;
    struct error failure;
    struct session *product;
};

/* Allocates `size` zeroed bytes. Fails if the session is ending, or paused unless `even_if_paused`.
 */
struct operation *operation_new(size_t size, struct session *session, bool even_if_paused,
                                const struct operation_caller *caller, struct error *err);

/* The same, but it accepts a session whose image has no kernel. `kernel` is then NULL, and it is
 * the end of `session`, or of `product`, that fails the operation and sets that member to NULL. */
struct operation *operation_new_even_if_bare(size_t size, struct session *session,
                                             bool even_if_paused,
                                             const struct operation_caller *caller,
                                             struct error *err);

/* The session's, or NULL once the kernel has gone. */
struct sandbox *operation_sandbox(const struct operation *operation);

/* Waits until the executions and operations before it are over, and holds back those after it. */
void operation_await_turn(struct operation *operation, double timeout_s, operation_step *next);

/* Holds back every execution that has yet to be sent, with no wait and no next step. */
void operation_go_first(struct operation *operation);

/* Leaves `seed`, and lists in `not_carried` what it lacks. */
void operation_make_seed(struct operation *operation, operation_step *next);

/* Spares `seed`, which a checkpoint or a fork's kernel now has. This saves the session. */
void operation_hand_seed_over(struct operation *operation);

/* Lists in `not_carried`, unless they are there, the session's writable mounts, and the variables
 * of its kernels from that index on. */
void operation_leave_rest(struct operation *operation, size_t first_kernel);

/* The same for a list of {"kind", "name"}. */
void operation_leave_all(struct operation *operation, const json_t *losses);

/* Runs `work` on one of the threads for copies that fall to the session's owner. */
void operation_work(struct operation *operation,
                    bool (*work)(struct operation *operation, struct error *err),
                    operation_step *next);

/* Readies `source` and `copy_tree`, but for its `max_bytes`. */
void operation_open_files(struct operation *operation);

/* For work on a thread that the caller starts: its `done` is operation_worked, and its context the
 * operation. */
void operation_begin_work(struct operation *operation, operation_step *next);
void operation_worked(void *context);

/* Lets the session's executions go on. */
void operation_end_turn(struct operation *operation);

void operation_succeed(struct operation *operation);

/* Takes effect from the loop. Returns false. */
bool operation_fail(struct operation *operation, const struct error *err);
