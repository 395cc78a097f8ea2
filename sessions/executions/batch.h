#pragma once

#include "sessions/executions/runner.h"
#include "sessions/notebook/public.h"

/* Executions that run one after another. They are checked and stored over as many turns of the loop
 * as that takes, and only then queued, so that all of them run or none does. */

/* Starts as {0}. */
struct batch {
    int64_t *keys;
    size_t count;
};

void batch_clear(struct batch *batch);

/* `done` runs once, with either a batch or a failure, and may run before the call that was given it
 * returns. */
struct batch_caller {
    void (*done)(const struct batch *batch, const struct error *failure, void *context);
    void *context;
};

/* Queues the chosen code cells. `common` says how to run each; its code and cell are not used,
 * and its kernel, if set, overrides the cells' own. Both are copied. */
void batch_submit(struct runner *runner, const struct cell_selection *selection,
                  const struct execution_request *common, struct batch_caller caller);

/* The batch that was submitted with that key, whatever has since become of the notebook or the
 * session. Fails with ERROR_NOT_FOUND if there was none. */
bool batch_find_repeated(struct store *store, const struct record *session,
                         const struct idempotency *idempotency, struct batch *batch,
                         struct error *err);

/* Starts as {0}. `run` counts only in a replay. */
struct batch_item {
    struct runnable_cell cell;
    struct state_run run;
};

/* Where a batch's code comes from. */
struct batch_source {
    /* It may leave the cell's id empty, to give nothing this time. */
    bool (*next)(void *context, struct batch_item *item, bool *is_done, struct error *err);
    void (*release)(void *context);
    void *context;
};

/* As batch_submit. Takes over `source`. */
void batch_submit_from(struct runner *runner, struct batch_source source,
                       const struct execution_request *common, struct batch_caller caller);
