#include "sessions/session/fork/pause.h"

#include "sessions/session/fork/steps.h"
#include "sessions/session/private.h"
#include "sessions/store/public.h"

static bool can_pause(const struct session *session, struct error *err)
{
    const struct kernel *kernel;

    for (size_t i = 0; (kernel = session_kernel_at(session, i)); i++) {
        if (kernel_is_starting(kernel) || session->waking)
            return error_set(err, ERROR_CONFLICT, "a kernel is still starting");
    }
    return limiter_can_pause(sandbox_limiter(session->sandbox), err);
}

struct operation *pause_session(struct session *session, bool paused,
                                const struct operation_caller *caller, struct error *err)
{
    struct operation *operation =
        !paused || can_pause(session, err)
            ? operation_new_even_if_bare(sizeof(*operation), session, true, caller, err)
            : NULL;

    if (!operation)
        return NULL;
    audit_record(audit_on(session_record(session), caller->actor),
                 paused ? "session_pause" : "session_unpause", NULL);
    operation_begin_work(operation, operation_succeed);
    sandbox_set_paused(session->sandbox, paused, operation_worked, operation);
    return operation;
}
