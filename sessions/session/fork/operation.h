#pragma once

#include "sessions/session/session.h"

/* A fork, a checkpoint, a roll-back or a pause that is under way; see fork.h, checkpoints.h and
 * pause.h. Each of their functions returns NULL on failure, and then never calls `done`. */
struct operation;

struct operation_result {
    const struct error *failure; /* NULL on success; otherwise the rest are NULL */
    struct session *session;     /* for a fork, the new one */
    json_t *not_carried;         /* borrowed: [{"kind", "name"}, ...] */
};

struct operation_caller {
    /* Runs once, from the loop. The operation is gone when it returns. */
    void (*done)(const struct operation_result *result, void *context);
    void *context;
    const char *actor; /* for the audit log */
};

/* `done` will not run. A fork is discarded, since nobody knows of it; the others carry on. */
void operation_abandon(struct operation *operation);
