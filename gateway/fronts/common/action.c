#include "gateway/fronts/common/action.h"

#include "protocol/base/alloc.h"
#include "sessions/executions/history.h"
#include "sessions/executions/runner.h"

struct session *action_start_session(struct manager *manager, const struct session_request *request,
                                     struct error *err)
{
    struct session *session = manager_create_session(manager, request, err);

    if (session && !session_choose_kernel(session, NULL, err))
        session_delete(TAKE(session), err->message, &(struct error){0});
    return session;
}

bool action_delete_session(struct manager *manager, const struct record *record, const char *actor,
                           struct error *err)
{
    if (!manager_delete_session(manager, record, "a client deleted it", err))
        return false;
    audit_record(action_subject(record, actor), "session_stop", NULL);
    return true;
}

void action_cancel_execution(struct store *store, struct session *session, int64_t key,
                             const char *actor)
{
    struct execution_summary summary;

    if (history_summarize(store, key, &summary, &(struct error){0})) {
        audit_record(audit_on(session_record(session), actor), "execution_cancel",
                     json_pack("{ss}", "execution", summary.id.text));
    }
    runner_cancel(session_runner(session), key);
}

void action_note_file_change(struct audit_subject subject, struct file_change change)
{
    audit_record(subject, "file_change",
                 json_pack("{ss so so* ss*}", "method", change.method, "path",
                           audit_text(change.path), "to", change.to ? audit_text(change.to) : NULL,
                           "workspace", change.workspace));
}

struct audit_subject action_subject(const struct record *record, const char *actor)
{
    return (struct audit_subject){actor, record->owner, record->id.text};
}
