#include "sessions/session/ops/internal.h"
#include "sessions/session/private.h"

struct ending {
    struct pending base;
    struct end_wait wait;
};

static void on_gone(const struct error *err, void *ending)
{
    pending_finish(ending, &(struct outcome){.failure = err});
}

static void on_gone_already(void *ending)
{
    on_gone(NULL, ending);
}

static void cancel_ending(struct pending *pending)
{
    end_wait_cancel(&((struct ending *)pending)->wait);
}

static struct pending *await_end(struct manager *manager, const struct record *record)
{
    struct ending *ending = pending_new(sizeof(*ending), cancel_ending);

    ending->wait = (struct end_wait){.done = on_gone, .context = ending};
    if (!manager_await_end(manager, record->id.text, &ending->wait))
        pending_set_timer(&ending->base, manager, on_gone_already, 0);
    return &ending->base;
}

static void stop(struct session *session, enum stop_kind kind, const char *why)
{
    if (kind == STOP_AND_SAVE) {
        session_sleep(session, SLEEP_ASKED, why);
        return;
    }
    if (kind == STOP_AND_SAVE_FILES) {
        waking_forget(session, NULL);
        session_sleep_without_variables(session, why);
        return;
    }
    waking_cancel(session);
    json_object_del(session->record.settings, SAVED_SETTING);
    saved_tidy(session->manager, &session->record);
    if (kind == STOP_AND_DELETE_IF_EMPTY)
        session_end_keeping_files(session, why);
    else
        session_end(session, why);
}

struct pending *ops_stop(struct manager *manager, const struct owner *caller,
                         const struct record *record, enum stop_kind kind, const char *why,
                         struct error *err)
{
    struct session *session = ops_running(manager, record->id.text);

    if (!ops_check_caller(record, caller, err))
        return NULL;
    if (session) {
        audit_record(audit_on(record, owner_name(caller)), "session_stop", NULL);
        stop(session, kind, why);
    }
    return await_end(manager, record);
}

struct pending *ops_delete(struct manager *manager, const struct owner *caller,
                           const struct record *record, struct error *err)
{
    if (!ops_check_caller(record, caller, err) ||
        !manager_delete_session(manager, record, "a client deleted it", err))
        return NULL;
    audit_record(audit_on(record, owner_name(caller)), "session_stop", NULL);
    return await_end(manager, record);
}
