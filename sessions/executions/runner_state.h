#pragma once

#include "sessions/executions/lane.h"
#include "sessions/executions/plan.h"

/* What runner.c and succession.c share. */
struct runner {
    struct lane_services services;
    LIST_HEAD(, lane) lanes;
    size_t unfinished;
    size_t unfinished_bytes;
    uint64_t last_batch;
    int64_t last_key;
    uint64_t latest_batch; /* of the execution that was queued last, and what it asks of the next */
    enum plan_condition next_condition;
    bool has_arrears; /* a result may be waiting for room in the store */
    TAILQ_HEAD(, barrier) barriers;
    size_t barrier_count;

    /* What that edition of the notebook is written in; NULL if it does not say. */
    char *language;
    int64_t edition;

    /* Batches that have failed, whose remaining executions the next dispatch aborts. */
    uint64_t failed_batches[CONTROL_MAX_KERNELS];
    size_t failed_count;
    struct timer *dispatch;
    struct timer *barrier_review;
};

struct lane *runner_lane_of(const struct runner *runner, const struct kernel *kernel);

/* Counts an execution until its lane has finished it. */
void runner_count(struct runner *runner, struct execution *execution, size_t code_bytes);

void runner_fail_batch(struct runner *runner, uint64_t batch);
