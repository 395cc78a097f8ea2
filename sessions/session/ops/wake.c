#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/timer.h"
#include "sessions/kernelspec/public.h"
#include "sessions/session/ops.h"
#include "sessions/session/ops/internal.h"
#include "sessions/session/ops/provide.h"
#include "sessions/session/private.h"

enum {
    LOOK_EVERY_MS = 20,
    STOPPING_WAIT_MS = 10 * 1000,
};

static bool fail_as_stopping(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE,
                     "the session is still stopping; try again in a moment");
}

bool ops_wake(struct manager *manager, struct owner *caller, struct found *found,
              const struct profiles *profiles, struct error *err)
{
    if (!ops_check_caller(found->record, caller, err))
        return false;
    if (found->session) {
        session_stay_awake(found->session);
        return !session_is_saving(found->session) || fail_as_stopping(err);
    }

    struct session *session = manager_resume_session(manager, found->record, caller, profiles, err);
    if (session && !waking_begin(session, err))
        session_end(TAKE(session), err->message);
    found->session = session;
    return session != NULL;
}

struct kernel *ops_resume(struct manager *manager, struct owner *caller, struct found *found,
                          const struct profiles *profiles, const char *name, struct error *err)
{
    bool had_stopped = !found->session;

    if (!ops_wake(manager, caller, found, profiles, err))
        return NULL;

    struct kernel *kernel = session_choose_kernel(found->session, name, err);

    /* With no kernel, it would only take up room under the caps. */
    if (!kernel && had_stopped)
        session_end(TAKE(found->session), err->message);
    return kernel;
}

bool ops_resume_as_usual(struct manager *manager, struct owner *caller, struct found *found,
                         const struct profiles *profiles, struct error *err)
{
    bool had_stopped = !found->session;

    if (!ops_wake(manager, caller, found, profiles, err))
        return false;
    if (catalog_is_bare(found->session->profile) ||
        session_choose_kernel(found->session, NULL, err))
        return true;
    if (had_stopped)
        session_end(TAKE(found->session), err->message);
    return false;
}

/* It looks again and again, because nothing tells when a jail of an earlier gateway is cleared. */
struct stopping {
    struct pending base;
    struct manager *manager;
    struct uuid id;
    int64_t deadline_ms;
};

static void look_again(void *context)
{
    struct stopping *stopping = context;
    const struct session *session = ops_running(stopping->manager, stopping->id.text);
    struct error err;

    /* A save has a limit of its own. */
    if (session && session_is_saving(session))
        stopping->deadline_ms = clock_now_ms() + STOPPING_WAIT_MS;
    if (!manager_is_stopping(stopping->manager, stopping->id.text)) {
        pending_finish(&stopping->base, &(struct outcome){0});
    } else if (clock_now_ms() < stopping->deadline_ms) {
        timer_start(stopping->base.timer, LOOK_EVERY_MS);
    } else {
        fail_as_stopping(&err);
        pending_finish(&stopping->base, &(struct outcome){.failure = &err});
    }
}

/* NULL unless its environment has been lost, and is being built again. */
static struct pending *await_environment(struct manager *manager, const char *id)
{
    AUTO_RECORD struct record record = {0};
    struct provide_plan plan = {.wait_s = OPS_READY_WAIT_S};
    struct pending *building = NULL;
    struct error err;

    if (!record_load(manager->store, id, &record, &err) ||
        !(plan.recorded = json_object_get(record.settings, "environment")))
        return NULL;

    struct session_request request = {
        .profile = profiles_find(manager->profiles, record_setting(&record, "profile"), &err),
        .limits = json_object_get(record.settings, "limits"),
        .owner = owner_new(record.owner, false)};

    if (request.profile)
        ops_provide(manager, &request, plan, &building, &err);
    owner_release(request.owner);
    return building;
}

struct pending *ops_await_resumable(struct manager *manager, const char *id)
{
    struct session *session = ops_running(manager, id);

    if (session)
        session_stay_awake(session);
    if (!manager_is_stopping(manager, id))
        return session ? NULL : await_environment(manager, id);

    struct stopping *stopping = pending_new(sizeof(*stopping), NULL);
    stopping->manager = manager;
    stopping->id = uuid_of(id);
    stopping->deadline_ms = clock_now_ms() + STOPPING_WAIT_MS;
    pending_set_timer(&stopping->base, manager, look_again, LOOK_EVERY_MS);
    return &stopping->base;
}

struct awakening {
    struct pending base;
    struct manager *manager;
    struct uuid id;
    struct session_observer observer;
    struct error failure;
    bool has_failed;
};

static void stop_observing(struct pending *pending)
{
    session_observer_remove(&((struct awakening *)pending)->observer);
}

static void on_event(const char *id, enum session_event event, void *context)
{
    struct awakening *awakening = context;

    if (strcmp(id, awakening->id.text) != 0 ||
        (event != SESSION_EVENT_READY && event != SESSION_EVENT_ENDING))
        return;
    if (event == SESSION_EVENT_ENDING && !awakening->has_failed) {
        awakening->has_failed = true;
        error_set(&awakening->failure, ERROR_CONFLICT, "the session stopped again: %s",
                  manager_find_session(awakening->manager, id)->record.stop_reason);
    }
    timer_start(awakening->base.timer, 0);
}

static void finish_awakening(void *context)
{
    struct awakening *awakening = context;
    struct error failure = awakening->failure;
    struct session *session = ops_running(awakening->manager, awakening->id.text);
    struct outcome outcome = {.failure = &failure};

    if (!awakening->has_failed) {
        outcome = (struct outcome){.session = session,
                                   .kernel = session_kernel_at(session, 0),
                                   .not_carried = session->not_woken};
    }
    stop_observing(&awakening->base);
    pending_finish(&awakening->base, &outcome);
}

/* With `outlasts_load`, `wait_s` does not apply to a load, which has limits of its own. */
static struct pending *await_awake(struct manager *manager, struct session *session, int64_t wait_s,
                                   bool outlasts_load)
{
    struct kernel *first = session_kernel_at(session, 0);

    if (!session->waking && first && kernel_is_starting(first))
        return ops_await_ready(manager, session, first, wait_s);

    struct awakening *awakening = pending_new(sizeof(*awakening), stop_observing);
    awakening->manager = manager;
    awakening->id = session->record.id;
    awakening->observer = (struct session_observer){.on_event = on_event, .context = awakening};
    manager_observe(manager, &awakening->observer);
    pending_set_timer(&awakening->base, manager, finish_awakening,
                      session->waking ? wait_s * 1000 : 0);
    if (session->waking && outlasts_load)
        timer_stop(awakening->base.timer);
    return &awakening->base;
}

struct pending *ops_await_awake(struct manager *manager, struct session *session, int64_t wait_s)
{
    return await_awake(manager, session, wait_s, false);
}

struct pending *ops_revive(struct manager *manager, struct owner *caller, struct found *found,
                           const struct profiles *profiles, struct error *err)
{
    bool is_empty = !found->session && !saved_manifest(found->record);

    if (!ops_wake(manager, caller, found, profiles, err))
        return NULL;

    struct session *session = found->session;
    if (catalog_is_bare(session->profile))
        return await_awake(manager, session, OPS_READY_WAIT_S, true);
    if (is_empty) {
        session->not_woken = json_pack("[{ss ss ss}]", "kind", "variables", "name",
                                       record_setting(&session->record, "kernel") ?: "its kernel",
                                       "reason", "they had not been saved");
        losses_add(&session->record, session->not_woken);
    }
    if (session_kernel_at(session, 0) || session_choose_kernel(session, NULL, err))
        return await_awake(manager, session, OPS_READY_WAIT_S, true);
    session_end(TAKE(found->session), err->message);
    return NULL;
}

bool ops_drop_sleeping_kernel(struct manager *manager, const struct owner *caller,
                              const struct record *record, const char *kernel_id, struct error *err)
{
    if (!ops_check_caller(record, caller, err))
        return false;
    if (manager_find_session(manager, record->id.text))
        return fail_as_stopping(err);
    if (!saved_drop_kernel(manager, record, kernel_id, err))
        return false;
    audit_record(audit_on(record, owner_name(caller)), "kernel_stop",
                 json_pack("{ss}", "kernel", kernel_id));
    return true;
}
