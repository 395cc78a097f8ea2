#pragma once

#include "sessions/executions/batch.h"

/* Queues, in the notebook's order, each code cell whose present source has once run to "ok" in this
 * session. The first that fails aborts the rest. `only` limits them to one kernel's, unless it is
 * NULL; `actor` is for the audit log. */
bool replay_submit(struct session *session, const struct kernel *only, const char *actor,
                   struct batch *batch, struct error *err);
