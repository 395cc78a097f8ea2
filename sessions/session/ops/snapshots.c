/* Starting a session from a snapshot, and deleting one. ops/fork.c takes them. */

#include <stdlib.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/timer.h"
#include "sessions/kernelspec/public.h"
#include "sessions/session/ops.h"
#include "sessions/session/ops/internal.h"
#include "sessions/session/private.h"

bool ops_delete_snapshot(struct manager *manager, const struct owner *caller, const char *name,
                         struct error *err)
{
    AUTO_RECORD struct record record = {0};

    if (!snapshot_find(manager, owner_name(caller), name, &record, err) ||
        !snapshot_delete(manager, &record, err))
        return false;
    audit_record((struct audit_subject){.actor = owner_name(caller)}, "snapshot_delete",
                 json_pack("{ss}", "name", name));
    return true;
}

/* It outlasts its caller's wait, since a retry may have been given the session. */
struct snapshot_start {
    struct manager *manager;
    struct uuid id; /* the new session's */
    struct snapshot_use use;
    struct notebook_copy *notebook;
    struct session_observer observer;
    struct timer *timer;
    bool has_failed;
    struct error failure;
    struct start_wait *wait;
};

struct start_wait {
    struct pending base;
    struct snapshot_start *start;
};

static void fail(struct snapshot_start *start, const struct error *err)
{
    if (!start->has_failed)
        start->failure = *err;
    start->has_failed = true;
    notebook_copy_cancel(TAKE(start->notebook));
    timer_start(start->timer, 0);
}

/* Why its first kernel could not start, as when the files did not fit, or NULL. */
static const struct death *failed_start(const struct session *session)
{
    const struct kernel *kernel = session_kernel_at(session, 0);

    return kernel && strcmp(kernel_state(kernel), "dead") == 0 ? kernel_death(kernel) : NULL;
}

static enum error_kind kind_of(const struct death *death)
{
    return death && strcmp(death->reason, "disk") == 0 ? ERROR_NO_SPACE : ERROR_CONFLICT;
}

static void finish_if_done(void *context)
{
    struct snapshot_start *start = context;
    struct session *session = manager_find_session(start->manager, start->id.text);
    struct outcome outcome = {.failure = &start->failure};

    if (!start->has_failed && (start->notebook || session->waking))
        return;

    const struct death *death = start->has_failed ? NULL : failed_start(session);
    if (death) {
        error_set(&start->failure, kind_of(death), "its kernel could not start: %s", death->text);
        start->has_failed = true;
    }
    if (!start->has_failed) {
        session_confirm(session);
        outcome = (struct outcome){.session = session, .not_carried = session->not_woken};
    }
    session_observer_remove(&start->observer);
    snapshot_use_end(&start->use);
    if (start->wait)
        pending_finish(&start->wait->base, &outcome);
    if (start->has_failed) {
        AUTO_FOUND struct found found = {0};

        if (ops_find(start->manager, NULL, start->id.text, &found, &(struct error){0}))
            manager_delete_session(start->manager, found.record, start->failure.message,
                                   &(struct error){0});
    }
    timer_free(start->timer);
    free(start);
}

static void on_event(const char *id, enum session_event event, void *context)
{
    struct snapshot_start *start = context;
    struct error err;

    if (strcmp(id, start->id.text) != 0)
        return;
    if (event == SESSION_EVENT_READY)
        timer_start(start->timer, 0);
    if (event != SESSION_EVENT_ENDING)
        return;

    const struct session *session = manager_find_session(start->manager, id);
    error_set(&err, kind_of(failed_start(session)), "the session ended as it started: %s",
              session->record.stop_reason);
    fail(start, &err);
}

static void on_notebook_copied(void *context, const struct error *failure)
{
    struct snapshot_start *start = context;

    start->notebook = NULL;
    if (failure)
        fail(start, failure);
    timer_start(start->timer, 0);
}

static void leave(struct pending *pending)
{
    struct snapshot_start *start = ((struct start_wait *)pending)->start;
    const struct session *session = ops_running(start->manager, start->id.text);
    struct error err;

    start->wait = NULL;
    error_set(&err, ERROR_CONFLICT, "its client left before it was ready");
    if (session && session->is_provisional)
        fail(start, &err);
}

/* A new object: `base`, with `changes` laid over it. NULL if both are. */
static json_t *merge(json_t *base, json_t *changes)
{
    json_t *merged = base || changes ? json_object() : NULL;

    json_object_update(merged, base);
    json_object_update(merged, changes);
    return merged;
}

static struct session *create(struct manager *manager, const struct record *snapshot,
                              struct session_request request, struct provide_plan plan,
                              struct pending **building, struct error *err)
{
    const json_t *kept = snapshot->settings;

    /* Another profile has limits and hosts of its own. */
    bool is_alike = strcmp(request.profile->name, record_setting(snapshot, "profile") ?: "") == 0;
    AUTO_JSON json_t *limits =
        merge(is_alike ? json_object_get(kept, "limits") : NULL, request.limits);
    AUTO_JSON json_t *env = merge(json_object_get(kept, "env"), request.env);
    AUTO_FREE char *folder = snapshot_files_path(manager, snapshot);

    request.limits = limits;
    request.env = env;
    request.files_from = folder;
    request.is_provisional = true;
    request.kernel = request.kernel ?: record_setting(snapshot, "kernel");
    request.metadata = request.metadata ?: json_object_get(kept, "metadata");
    request.network = request.network ?: is_alike ? json_object_get(kept, "network") : NULL;
    plan.recorded = json_object_get(kept, "environment");
    return ops_provide(manager, &request, plan, building, err)
               ? manager_create_session(manager, &request, err)
               : NULL;
}

/* A kernel's list of NAME=VALUE holds the old session's variables, and would override the new. */
static void leave_to_session(json_t *list, const struct session *session)
{
    const json_t *env = json_object_get(session->record.settings, "env");

    for (size_t i = json_array_size(list); i-- > 0;) {
        const char *item = json_string_value(json_array_get(list, i)) ?: "";
        AUTO_FREE char *name = alloc_substring(item, strcspn(item, "="));

        if (json_object_get(env, name))
            json_array_remove(list, i);
    }
}

/* The session is then as one that is waking. */
static bool give_variables(struct session *session, const struct record *snapshot,
                           struct error *err)
{
    json_t *manifest = json_deep_copy(saved_manifest(snapshot));
    json_t *kernel;
    size_t i;

    json_array_foreach (json_object_get(manifest, "kernels"), i, kernel) {
        json_object_set_new(kernel, "id", json_string(uuid_new().text));
        leave_to_session(json_object_get(kernel, "env"), session);
    }
    json_object_set_new(session->record.settings, SAVED_SETTING, manifest);
    return saved_share_files(session->manager, snapshot, session_id(session), err) &&
           record_save(session->manager->store, &session->record, err) &&
           waking_begin(session, err) &&
           (session_kernel_at(session, 0) || catalog_is_bare(session->profile) ||
            session_choose_kernel(session, NULL, err));
}

struct pending *ops_create_from_snapshot(struct manager *manager, const struct record *snapshot,
                                         const struct session_request *request,
                                         struct provide_plan plan, struct pending **building,
                                         struct error *err)
{
    struct session *session = create(manager, snapshot, *request, plan, building, err);

    if (!session)
        return NULL;

    struct snapshot_start *start = alloc_zeroed(sizeof(*start));
    if (give_variables(session, snapshot, err))
        start->notebook =
            notebook_copy_start(manager->loop, manager->store, manager->importer, snapshot->key,
                                session->record.key, on_notebook_copied, start, err);
    if (!start->notebook) {
        free(start);
        session_delete(session, err->message, &(struct error){0});
        return NULL;
    }
    start->manager = manager;
    start->id = session->record.id;
    start->timer = timer_new(manager->loop, finish_if_done, start);
    start->observer = (struct session_observer){.on_event = on_event, .context = start};
    start->wait = pending_new(sizeof(struct start_wait), leave);
    start->wait->start = start;
    manager_observe(manager, &start->observer);
    snapshot_use_begin(&start->use, manager, snapshot);
    audit_record(
        audit_on(&session->record, session_owner(session)), "snapshot_start",
        json_pack("{sO}", "name",
                  json_object_get(json_object_get(snapshot->settings, SNAPSHOT_SETTING), "name")));
    return &start->wait->base;
}
