#pragma once

#include "sessions/executions/runner.h"

/* A place in the session's queue for something that needs the kernels to itself. Executions after
 * it wait until it is lowered. Set the first three members, and zero the rest. */
struct barrier {
    /* Runs from the loop, once the barriers and the executions before it are gone. */
    void (*reached)(void *context);
    void *context;
    bool is_impatient; /* it waits for no execution */
    TAILQ_ENTRY(barrier) entry;
    struct runner *runner;
    uint64_t after_order;
    bool is_reached;
};

bool runner_raise(struct runner *runner, struct barrier *barrier, struct error *err);

/* Accepts one that is not raised. */
void barrier_lower(struct barrier *barrier);
