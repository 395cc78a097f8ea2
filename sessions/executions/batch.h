#pragma once

#include "sessions/executions/runner.h"
#include "sessions/notebook/notebook.h"

/* The executions that run some of a notebook's cells, in order. Starts as {0}. */
struct batch {
    int64_t *keys;
    size_t count;
};

/* Queues the chosen code cells, all or none. `common` says how to run each; its code and cell are
 * not used, and its kernel, if set, overrides the cells' own. A range passes over cells that
 * are tagged to be skipped. */
bool batch_submit(struct session *session, const struct cell_selection *selection,
                  const struct execution_request *common, struct batch *batch, struct error *err);

/* The batch that was submitted with that key, whatever has since become of the notebook or the
 * session. Fails with ERROR_NOT_FOUND if there was none. */
bool batch_find_repeated(struct store *store, const struct record *session,
                         const struct idempotency *idempotency, struct batch *batch,
                         struct error *err);

void batch_clear(struct batch *batch);
