#pragma once

#include "sessions/executions/batch.h"

/* Queues what made the session's variables, as it ran and in that order: see state_log.h. Runs
 * whose cells have been deleted are left out, and the first that fails aborts the rest. `only`
 * limits them to one kernel's, unless it is NULL; `actor` is for the audit log. */
void replay_submit(struct runner *runner, const struct kernel *only, const char *actor,
                   struct batch_caller caller);
