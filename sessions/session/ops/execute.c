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

bool ops_answer_call(struct session *session, const struct owner *caller, int64_t key, int64_t id,
                     const struct host_answer *answer, struct error *err)
{
    if (session && !ops_check_caller(session_record(session), caller, err))
        return false;
    return host_calls_answer(session ? runner_calls(session_runner(session), key) : NULL, id,
                             answer, err);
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

/* In doubt it did, so that nothing is lost. */
static bool wrote_files(struct store *store, int64_t key)
{
    CLEANUP(execution_row_clear) struct execution_row row = {0};

    return !history_read_row(store, key, &row, &(struct error){0}) || row.files_truncated ||
           row.files.len > strlen("[]");
}

void ops_end_once(const struct once *once, bool is_complete)
{
    static const char why[] = "its one call is over";
    struct session *session = manager_find_session(once->manager, once->id.text);

    if (!session || (once->may_be_retried && !is_complete))
        return;
    if (once->may_be_retried ||
        (is_complete && once->keeps_files && wrote_files(once->manager->store, once->key))) {
        session_confirm(session);
        session_end(session, why);
    } else {
        session_delete(session, why, &(struct error){0});
    }
}
