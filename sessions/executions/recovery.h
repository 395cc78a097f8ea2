#pragma once

#include "sessions/executions/runner.h"

/* Carries on with the executions that an earlier gateway left unfinished.
 *
 * Any of them may have been sent, so while the shim replays its events they all listen, and skip
 * what the store already has. The shim's report then sorts them: one that it holds goes on, one
 * that it no longer holds is over, and one of which it has never heard waits its turn again. */

/* The runner follows the session's kernels already. */
bool runner_recovery_begin(struct runner *runner, struct error *err);

/* Takes the header of an EVENT_REPORT_CELL. */
void runner_recovery_note_held(struct runner *runner, const struct kernel *kernel,
                               struct bytes header);

/* With no report, nothing says what was run, so none runs again. */
void runner_recovery_end(struct runner *runner, bool has_report);

/* Ends, in the store alone, what a session that cannot be adopted left unfinished. */
bool runner_recovery_write_off(struct store *store, int64_t session_key, struct error *err);
