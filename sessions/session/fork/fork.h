#pragma once

#include "sessions/session/fork/operation.h"
#include "sessions/session/manager.h"

enum {
    FORK_MAX_DEPTH = 16, /* namespaces nest 32 deep, and the gateway may be in some already */
    FORK_DEFAULT_WAIT_S = 60,
};

struct fork_request {
    json_t *limits;   /* changes to the parent's; may be NULL */
    json_t *metadata; /* in place of the parent's; may be NULL */
    bool without_variables;
    double wait_s; /* for the executions before it; 0 for FORK_DEFAULT_WAIT_S */
};

/* Makes a session with the variables of the parent's first kernel, and copies of its files and
 * notebook. It has the parent's owner and profile, and is ready to execute. */
struct operation *fork_session(struct manager *manager, struct session *parent,
                               const struct fork_request *request,
                               const struct operation_caller *caller, struct error *err);

/* An ERROR_FORBIDDEN unless the session's profile allows forks and checkpoints. */
bool fork_is_allowed(const struct session *session, struct error *err);
