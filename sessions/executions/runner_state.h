#pragma once

#include "sessions/executions/kernel_queue.h"
#include "sessions/executions/plan.h"

/* Something that queues a batch over many turns of the loop. They take turns, in order. */
struct feeder {
    TAILQ_ENTRY(feeder) entry;
    struct timer *timer;            /* to start when its turn comes */
    void (*abandon)(void *context); /* the runner is about to be freed; it must leave the list */
    void *context;
};

/* What runner.c, submit.c, batch.c, barrier.c and recovery.c share. */
struct runner {
    const struct part_context *part;
    const struct runner_handlers *handlers;
    void *context;
    struct queue_common common;
    LIST_HEAD(, kernel_queue) queues;
    size_t unfinished;
    size_t unfinished_bytes;
    uint64_t last_batch;
    uint64_t last_order;
    void *by_key; /* the unfinished executions, in a tree of tsearch's */
    TAILQ_HEAD(, feeder) feeders;
    size_t feeder_count;

    /* Of the execution that was held last, and what it asks of the next. */
    uint64_t latest_batch;
    int64_t latest_key;
    enum plan_condition next_condition;

    TAILQ_HEAD(, barrier) barriers;
    size_t barrier_count;

    /* What that edition of the notebook is written in; NULL if it does not say. */
    char *language;
    int64_t edition;

    /* Batches that have failed, whose remaining executions the next dispatch aborts. */
    uint64_t failed_batches[2 * CONTROL_MAX_KERNELS];
    size_t failed_count;
    uint64_t last_failed_batch;
    struct timer *dispatch;
    struct timer *barrier_review;
};

struct kernel_queue *runner_queue_of(const struct runner *runner, const struct kernel *kernel);

/* Sends each kernel its next execution, if it may have one. Call it from the loop or from a
 * submission, never from within a kernel queue. */
void runner_dispatch(void *context);

/* For the timer `barrier_review`. */
void runner_review_barrier(void *context);

/* Counts an execution until its kernel queue has finished it. */
void runner_count(struct runner *runner, struct execution *execution, size_t code_bytes);

void runner_fail_batch(struct runner *runner, uint64_t batch);

/* Whether executions that will never run still count as unfinished. */
bool runner_is_aborting(const struct runner *runner);

/* NULL if it has finished. */
struct execution *runner_find(const struct runner *runner, int64_t key);

/* Whether the queue has room for `count` more executions, with that much code between them,
 * and the store for the results that it owes. Call it before a step of the store, not only within.
 */
bool runner_check_room(const struct runner *runner, size_t count, size_t code_bytes,
                       struct error *err);

/* Fails as runner_submit would for what the request asks. It starts the kernel too, which must not
 * be part of a step of the store that may be undone. */
bool runner_check_request(struct runner *runner, const struct execution_request *request,
                          struct error *err);

/* Stores an execution of a batch, but keeps it out of the queue until runner_release. */
bool runner_hold(struct runner *runner, const struct execution_request *request, int64_t *key,
                 struct error *err);

/* Queues held executions, in that order. Fails, queueing none, if any has been aborted. */
bool runner_release(struct runner *runner, const int64_t *keys, size_t count, struct error *err);

/* Frees a held execution whose row was undone. */
void runner_forget(struct runner *runner, int64_t key);
