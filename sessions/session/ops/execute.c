#include "sessions/executions/public.h"
#include "sessions/session/ops.h"
#include "sessions/session/private.h"

bool ops_execute(struct session *session, const struct owner *caller,
                 const struct execution_request *request, int64_t *key, struct error *err)
{
    struct execution_request named = *request;

    named.options.actor = owner_name(caller);
    if (!ops_check_caller(session_record(session), caller, err))
        return false;
    session_stay_awake(session);
    if (session_is_saving(session))
        return error_set(err, ERROR_UNAVAILABLE, "the session is stopping; try again in a moment");
    return runner_submit(session_runner(session), &named, key, err);
}

bool ops_cancel_execution(struct session *session, const struct owner *caller, int64_t key,
                          struct error *err)
{
    struct execution_summary summary;

    if (!ops_check_caller(session_record(session), caller, err))
        return false;
    if (history_summarize(session->manager->store, key, &summary, &(struct error){0})) {
        audit_record(audit_on(session_record(session), owner_name(caller)), "execution_cancel",
                     json_pack("{ss}", "execution", summary.id.text));
    }
    runner_cancel(session_runner(session), key);
    return true;
}

bool ops_execute_once(struct session *session, const struct owner *caller,
                      const struct execution_request *request, int64_t *key, struct error *err)
{
    if (!ops_check_caller(session_record(session), caller, err))
        return false;
    if (!ops_execute(session, caller, request, key, err)) {
        session_delete(session, err->message, &(struct error){0});
        return false;
    }

    /* Without a key, nobody could come back for it after a crash. */
    if (request->idempotency.key)
        session_confirm(session);
    return true;
}

void ops_end_once(struct manager *manager, const char *id, bool may_be_retried, bool is_complete)
{
    struct session *session = manager_find_session(manager, id);

    if (session && !may_be_retried)
        session_delete(session, "its one call is over", &(struct error){0});
    else if (session && is_complete)
        session_end(session, "its one call is over");
}
