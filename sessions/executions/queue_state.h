#pragma once

#include "sessions/executions/execution.h"
#include "sessions/executions/runner.h"
#include "sessions/executions/staging.h"
#include "sessions/workspace/public.h"

/* The executions of one kernel. kernel_queue.c sends them and listens to the kernel, finishing.c
 * ends those that were sent, aborting.c ends the rest, and saving.c stores them. */

TAILQ_HEAD(executions, execution);

/* What the queues of one runner share. */
struct queue_common {
    const struct part_context *part;
    struct kernel_set *kernels;
    const struct sandbox *sandbox;
    struct pending_writes *pending_writes;
    struct changes *changes;
    bool is_recovering;      /* nothing is finished or answered meanwhile: see recovery.h */
    bool has_pending_writes; /* something of the session's may be waiting for room in the store */

    /* An execution has finished, and is about to be freed. */
    void (*on_finish)(const struct execution *execution, void *context);
    void *context;
};

struct kernel_queue {
    LIST_ENTRY(kernel_queue) entry; /* it leaves the list, and frees itself, as its kernel goes */
    struct queue_common *common;
    struct kernel *kernel;
    struct observer observer;

    /* An execution's state says which of these four it is on. */
    struct executions held;
    struct executions waiting;
    struct executions withdrawn;
    struct executions sent; /* ours and Jupyter clients' */

    struct executions late;          /* finished, with more output to store */
    struct execution *current;       /* the one of ours among `sent` */
    struct query *seed_query;        /* for the first that waits, in STATE_SEEDING */
    struct query *table_query;       /* for `current` */
    struct changes_wait *files_wait; /* for `current` */
    struct staging staging;
    struct prompter *prompter;
    struct canceller *canceller;
    struct changes_mark files_mark;
    struct timer *save_timer;
    struct timer *abort_timer;
};
