#pragma once

#include "sessions/session/fork/operation.h"

/* Keeps the session's variables, files and notebook under a name of the caller's, in place of any
 * that had it. The session runs on. `wait_s` is as in struct fork_request. */
struct operation *snapshot_take(struct session *session, const char *name, double wait_s,
                                const struct operation_caller *caller, struct error *err);
