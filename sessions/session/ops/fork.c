#include <stdlib.h>

#include "sessions/session/fork/pause.h"
#include "sessions/session/fork/rollback.h"
#include "sessions/session/ops/internal.h"
#include "sessions/session/snapshot/taking.h"

struct steps {
    struct pending base;
    struct operation_caller caller;
    struct operation *operation;
};

static void on_done(const struct operation_result *result, void *steps)
{
    pending_finish(steps, &(struct outcome){.failure = result->failure,
                                            .session = result->session,
                                            .not_carried = result->not_carried});
}

static void abandon(struct pending *pending)
{
    operation_abandon(((struct steps *)pending)->operation);
}

static struct steps *prepare(const struct session *session, const struct owner *caller,
                             struct error *err)
{
    if (!ops_check_caller(session_record(session), caller, err))
        return NULL;

    struct steps *steps = pending_new(sizeof(*steps), abandon);
    steps->caller = (struct operation_caller){on_done, steps, owner_name(caller)};
    return steps;
}

static struct pending *begun(struct steps *steps, struct operation *operation)
{
    steps->operation = operation;
    if (operation)
        return &steps->base;
    free(steps);
    return NULL;
}

struct pending *ops_fork(struct manager *manager, struct session *parent,
                         const struct owner *caller, const struct fork_request *request,
                         struct error *err)
{
    struct steps *steps = prepare(parent, caller, err);

    return steps ? begun(steps, fork_session(manager, parent, request, &steps->caller, err)) : NULL;
}

struct pending *ops_checkpoint(struct session *session, const struct owner *caller,
                               const char *name, double wait_s, struct error *err)
{
    struct steps *steps = prepare(session, caller, err);

    return steps ? begun(steps, checkpoint_take(session, name, wait_s, &steps->caller, err)) : NULL;
}

struct pending *ops_roll_back(struct manager *manager, struct session *session,
                              const struct owner *caller, const char *name, struct error *err)
{
    struct steps *steps = prepare(session, caller, err);

    return steps ? begun(steps, checkpoint_roll_back(manager, session, name, &steps->caller, err))
                 : NULL;
}

struct pending *ops_pause(struct session *session, const struct owner *caller, bool paused,
                          struct error *err)
{
    struct steps *steps = prepare(session, caller, err);

    return steps ? begun(steps, pause_session(session, paused, &steps->caller, err)) : NULL;
}

struct pending *ops_snapshot(struct session *session, const struct owner *caller, const char *name,
                             double wait_s, struct error *err)
{
    struct steps *steps = prepare(session, caller, err);

    return steps ? begun(steps, snapshot_take(session, name, wait_s, &steps->caller, err)) : NULL;
}
