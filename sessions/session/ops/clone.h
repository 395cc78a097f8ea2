#pragma once

#include "sessions/session/manager.h"
#include "sessions/session/ops/pending.h"
#include "sessions/session/repository.h"

/* Starting a session from a repository, as one of the operations of ops.h. */

/* In place of ops_await_created. Once the kernel is ready, git runs in the jail, for the session's
 * timeout_s at most. The session is deleted if either fails, or if the wait is cancelled. */
struct pending *ops_await_cloned(struct manager *manager, struct session *session,
                                 const struct repository *repository);
