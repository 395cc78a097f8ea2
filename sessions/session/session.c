#include "sessions/session/session_state.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/uuid.h"
#include "sessions/executions/runner.h"
#include "sessions/session/fork/checkpoints.h"
#include "sessions/session/idle_watch.h"
#include "sessions/session/recovery/recovery.h"
#include "sessions/session/teardown.h"
#include "sessions/store/audit.h"

static bool is_spare(const struct session *session)
{
    return session->record.key == 0;
}

static void tell(const struct session *session, enum session_event event)
{
    if (!is_spare(session))
        session_observers_tell(&session->services->observers, session_id(session), event);
}

static void tear_down(struct session *session)
{
    struct remains *remains =
        sandbox_end(session->sandbox, session->is_deleted || is_spare(session));
    enum teardown_fate fate = session->is_deleted          ? TEARDOWN_DELETED
                              : session->is_kept_for_files ? TEARDOWN_KEPT_FOR_FILES
                                                           : TEARDOWN_KEPT;

    if (is_spare(session))
        remains_free(remains);
    else
        teardown_begin(session->services->teardowns, &session->record, fate, remains);
}

static void session_free(void *context)
{
    struct session *session = context;
    struct error err;

    json_object_set_new(session->record.settings, "network", session_network(session));
    if (!is_spare(session) && !record_save(session->services->store, &session->record, &err)) {
        log_warning(session->record.id.text, "note that it has stopped: %s", err.message);
        pending_writes_add_stop(session->services->pending_writes, &session->record);
    }
    session->keeper.on_end(session, session->keeper.context);
    tell(session, SESSION_EVENT_GONE);
    command_table_free(session->table);
    checkpoints_free(session->checkpoints);
    tear_down(session);
    runner_free(session->runner);
    kernel_set_free(session->kernels);
    sandbox_free(session->sandbox);
    archive_review(session->services->archive);
    record_clear(&session->record);
    timer_free(session->timer);
    profile_release(session->profile);
    owner_release(session->owner);
    free(session);
}

void session_free_when_empty(struct session *session)
{
    if (session->ending && kernel_set_is_empty(session->kernels))
        timer_start(session->timer, 0);
}

void session_end(struct session *session, const char *why)
{
    if (session->ending)
        return;
    if (!is_spare(session)) {
        log_info(session->record.id.text, "ending: %s", why);
        audit_record(audit_on(session_record(session), NULL), "session_end",
                     json_pack("{so}", "reason", audit_text(why)));
    }
    session->ending = true;
    session->record.stop_reason = alloc_string(why);
    session_note(session);
    idle_watch_free(TAKE(session->idle));
    tell(session, SESSION_EVENT_ENDING);
    kernel_set_stop(session->kernels);
    command_table_close(session->table, why);
    session_free_when_empty(session);
}

void session_end_keeping_files(struct session *session, const char *why)
{
    session->is_kept_for_files = true;
    session_end(session, why);
}

bool session_delete(struct session *session, const char *why, struct error *err)
{
    session->is_deleted = archive_delete(session->services->archive, &session->record, err);
    session_end(session, why);
    return session->is_deleted;
}

static void on_sandbox_lost(const char *why, void *context)
{
    struct session *session = context;

    command_table_lose_jail(session->table, why);
    if (session->is_inherited)
        session_recovery_give_up(session, why);
    session_note(session);
    kernel_set_lose_sandbox(session->kernels, why);
}

void session_drop_sandbox(struct session *session, const char *why)
{
    sandbox_drop(session->sandbox, why);
}

static void on_event(const struct frame *event, struct rights *rights, void *context)
{
    struct session *session = context;
    struct error err;

    /* A replayed end may be that of an earlier jail. */
    if (session->is_inherited && event->header.type == EVENT_JAIL_ENDED)
        return;
    if (!command_table_take_event(session->table, event, &err) ||
        !kernel_set_take_event(session->kernels, event, &err)) {
        error_wrap(&err, "the session's shim broke the protocol");
        sandbox_drop(session->sandbox, err.message);
    } else if (session->is_inherited) {
        session_recovery_take_event(session, event);
    }
}

static bool save(void *context)
{
    struct session *session = context;

    if (session->is_unnoted)
        session_note(session);
    return is_spare(session) || (!session->is_inherited && runner_save(session->runner) &&
                                 command_table_save(session->table));
}

static void on_sandbox_change(void *context)
{
    session_note(context);
}

static void on_pause(bool is_paused, void *context)
{
    struct session *session = context;

    if (!session->ending)
        tell(session, is_paused ? SESSION_EVENT_PAUSED : SESSION_EVENT_AWAKE);
}

static void on_use(void *context)
{
    session_touch(context);
}

static const struct command_table_handlers command_handlers = {.on_use = on_use};

static void on_repeated_excess(const char *why, void *context)
{
    session_end(context, why);
}

static size_t count_kernels(void *context)
{
    const struct session *session = context;

    return kernel_set_count(session->kernels);
}

static const struct sandbox_handlers sandbox_handlers = {
    .on_event = on_event,
    .on_lost = on_sandbox_lost,
    .save = save,
    .on_change = on_sandbox_change,
    .on_pause = on_pause,
    .on_use = on_use,
    .on_repeated_excess = on_repeated_excess,
    .count_kernels = count_kernels,
};

struct sandbox *session_get_sandbox(const struct session *session)
{
    return session->sandbox;
}

struct sandbox *session_sandbox(struct session *session, struct error *err)
{
    return sandbox_start(session->sandbox, err) ? session->sandbox : NULL;
}

bool session_has_jail(const struct session *session)
{
    return sandbox_has_jail(session->sandbox);
}

struct shim *session_running_shim(const struct session *session)
{
    return sandbox_shim(session->sandbox);
}

struct session *session_new(struct services *services, const struct session_request *request,
                            const struct limits *limits, const struct record *record,
                            struct session_keeper keeper, struct error *err)
{
    AUTO_EGRESS_RULES struct egress_rules allow = {0};
    AUTO_FREE char *workspace = record_workspace_path(record, services->state);
    struct sandbox_plan sandbox = {.workspace = workspace,
                                   .allow = &allow,
                                   .parent = request->is_nested ? request->parent->sandbox : NULL,
                                   .stored = request->live ? &request->live->sandbox : NULL};

    if (!network_policy_grant(&request->profile->network, request->network, &allow, err)) {
        error_wrap(err, "\"network\"");
        return NULL;
    }
    if (!file_make_directories(workspace, 0700, err))
        return NULL;

    struct session *session = alloc_zeroed(sizeof(*session));
    session->services = services;
    session->record.id = record->id;
    session->record.workspace = alloc_string(record->workspace);
    session->record.owner = alloc_string(record->owner);
    session->profile = profile_retain(request->profile);
    session->limits = *limits;
    session->keeper = keeper;
    session->context = (struct part_context){.loop = services->loop,
                                             .store = services->store,
                                             .state = services->state,
                                             .record = &session->record,
                                             .limits = &session->limits,
                                             .profile = session->profile};
    session->sandbox =
        sandbox_new(&services->sandboxes, &session->context, &sandbox, &sandbox_handlers, session);
    session->kernels = kernel_set_new(&session->context, session->sandbox, &services->startup,
                                      &session_kernel_handlers, session);
    if (request->live)
        session_recovery_prepare(session, request->live);
    session->table = command_table_new(&services->tables, &session->context, session->sandbox,
                                       &command_handlers, session);
    session->checkpoints = checkpoints_new();
    session->timer = timer_new(services->loop, session_free, session);
    return session;
}

/* A session that resumes has no actor: an admin may have asked, as the records after it say. */
static void audit_start(const struct session *session, bool resumes)
{
    audit_record(audit_on(&session->record, resumes ? NULL : session_owner(session)),
                 resumes ? "session_resume" : "session_start",
                 json_pack("{ss so so}", "profile", session->profile->name, "limits",
                           limits_to_json(&session->limits), "network", session_network(session)));
}

static bool is_ending(void *context)
{
    return session_is_ending(context);
}

static void count_execution(enum execution_status status, int64_t duration_us, void *context)
{
    const struct session *session = context;

    meters_count_execution(&session->services->meters, status, duration_us);
}

static struct runner *make_runner(struct session *session)
{
    static const struct runner_handlers handlers = {is_ending, count_execution};
    struct runner_parts parts = {.part = &session->context,
                                 .kernels = session->kernels,
                                 .sandbox = session->sandbox,
                                 .pending_writes = session->services->pending_writes,
                                 .change_hub = session->services->changes};

    return runner_new(&parts, &handlers, session);
}

void session_open(struct session *session, const struct session_request *request,
                  const struct limits *limits, struct record *record, struct session_keeper keeper)
{
    bool was_stopped = record->stop_reason != NULL;
    struct error err;

    record_clear(&session->record);
    session->record = *record;
    *record = (struct record){0};
    free(TAKE(session->record.stop_reason));
    if (was_stopped && !record_save(session->services->store, &session->record, &err))
        log_warning(session_id(session), "note that it runs again: %s", err.message);
    session->owner = owner_retain(request->owner);
    session->is_provisional = request->is_provisional;
    session->limits = *limits;
    session->keeper = keeper;
    sandbox_assign(session->sandbox);
    session->runner = make_runner(session);
    if (!session->is_inherited)
        audit_start(session, was_stopped);
    session_note(session);
    session_touch(session);
    session_watch_idleness(session);
}

void session_set_paused(struct session *session, bool paused, void (*done)(void *context),
                        void *context)
{
    sandbox_set_paused(session->sandbox, paused, done, context);
}

void session_confirm(struct session *session)
{
    session->is_provisional = false;
    session_note(session);
}

void session_abandon(struct session *session, const char *why)
{
    if (session->is_provisional)
        session_delete(session, why, &(struct error){0});
    else
        session_end_keeping_files(session, why);
}

void session_wake(struct session *session)
{
    sandbox_wake(session->sandbox);
}

bool session_is_paused(const struct session *session)
{
    return sandbox_is_paused(session->sandbox);
}

bool session_check_awake(const struct session *session, struct error *err)
{
    return sandbox_check_awake(session->sandbox, err);
}

void session_touch(struct session *session)
{
    idle_watch_touch(session->idle);
    session->record.last_activity_us = clock_wall_us();
    limiter_touch(sandbox_limiter(session->sandbox));
}

void session_note_client_left(struct session *session)
{
    idle_watch_shorten(session->idle);
}

void session_hold(struct session *session)
{
    session->holders++;
}

void session_let_go(struct session *session)
{
    /* A client that is only reconnecting must find its session still there. */
    if (!session->services->cull_connected)
        session_touch(session);
    session->holders--;
}

const char *session_id(const struct session *session)
{
    return session->record.id.text;
}

const char *session_owner(const struct session *session)
{
    return owner_name(session->owner);
}

struct runner *session_runner(const struct session *session)
{
    return session->runner;
}

const struct record *session_record(const struct session *session)
{
    return &session->record;
}

const struct profile *session_profile(const struct session *session)
{
    return session->profile;
}

const struct limits *session_limits(const struct session *session)
{
    return &session->limits;
}

json_t *session_usage(const struct session *session)
{
    return limiter_usage(sandbox_limiter(session->sandbox));
}

json_t *session_enforcement(const struct session *session)
{
    return limiter_enforcement(sandbox_limiter(session->sandbox));
}

struct limiter *session_limiter(const struct session *session)
{
    return sandbox_limiter(session->sandbox);
}

json_t *session_network(const struct session *session)
{
    return network_to_json(sandbox_network(session->sandbox));
}

bool session_set_network(struct session *session, json_t *wish, const char *actor,
                         struct network_change *change, struct error *err)
{
    if (!network_set(sandbox_network(session->sandbox), wish, actor, change, err))
        return false;

    /* Or a crash of the gateway would bring back rules that were withdrawn. */
    json_object_set_new(session->record.settings, "network", session_network(session));
    if (!record_save(session->services->store, &session->record, err))
        log_warning(session_id(session), "note its network: %s", err->message);
    session_note(session);
    return true;
}

struct command_table *session_commands(const struct session *session)
{
    return session->table;
}

const struct part_context *session_context(const struct session *session)
{
    return &session->context;
}

struct services *session_services(const struct session *session)
{
    return session->services;
}

bool session_is_ending(const struct session *session)
{
    return session->ending;
}

struct profile *session_share_profile(const struct session *session)
{
    return session->profile;
}

struct owner *session_share_owner(const struct session *session)
{
    return session->owner;
}

struct checkpoints *session_checkpoints(const struct session *session)
{
    return session->checkpoints;
}

const struct jail_plan *session_jail(const struct session *session)
{
    return sandbox_jail(session->sandbox);
}

int session_fork_depth(const struct session *session)
{
    return sandbox_fork_depth(session->sandbox);
}
