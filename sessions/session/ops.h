#pragma once

#include "sessions/session/session.h"

/* What a client does to a session's kernels: to `only`, or to all if that is NULL. Each goes into
 * the audit log under `actor`. */

void session_interrupt(struct session *session, const struct kernel *only, const char *actor);

/* Also aborts the executions that wait for them. */
void session_restart(struct session *session, const struct kernel *only, const char *actor);
