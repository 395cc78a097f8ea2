#include "sessions/session/session_state.h"

#include <fcntl.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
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

/* Kills the session's processes, and returns a pidfd of its init as sandbox_free does. */
static int tear_down(struct session *session)
{
    const struct shim *shim = session_running_shim(session);
    AUTO_CLOSE int shim_end = shim ? fcntl(shim_pidfd(shim), F_DUPFD_CLOEXEC, 0) : -1;
    AUTO_CLOSE int proxy_end = fcntl(network_proxy_pidfd(session->network), F_DUPFD_CLOEXEC, 0);
    AUTO_CLOSE int supervisor_end =
        fcntl(sandbox_supervisor_pidfd(session->sandbox), F_DUPFD_CLOEXEC, 0);
    struct teardown_plan plan = {.record = &session->record,
                                 .fate = session->is_deleted          ? TEARDOWN_DELETED
                                         : session->is_kept_for_files ? TEARDOWN_KEPT_FOR_FILES
                                                                      : TEARDOWN_KEPT,
                                 .shim = shim_end,
                                 .proxy = proxy_end,
                                 .supervisor = supervisor_end,
                                 .init = sandbox_free(TAKE(session->sandbox)),
                                 .init_stays = session->lineage->forks > 0};

    if (!is_spare(session))
        teardown_begin(session->services->teardowns, &plan);
    return plan.init;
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

    int init_pidfd = tear_down(session);
    network_free(session->network);
    limiter_free(session->limiter);
    lineage_leave(session->lineage, session->services->cleaner, init_pidfd,
                  session->is_deleted || is_spare(session));
    runner_free(session->runner);
    kernel_set_free(session->kernels);
    archive_review(session->services->archive);
    record_clear(&session->record);
    timer_free(session->timer);
    jail_plan_clear(&session->jail);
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

void session_drop_sandbox(struct session *session, const char *why)
{
    AUTO_CLOSE int init_pidfd = -1;

    init_pidfd = sandbox_free(TAKE(session->sandbox));
    command_table_lose_jail(session->table, why);
    if (session->is_inherited)
        session_recovery_give_up(session, why);
    session_note(session);
    kernel_set_lose_sandbox(session->kernels, why);
}

static void on_sandbox_lost(const char *why, void *context)
{
    session_drop_sandbox(context, why);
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
        session_drop_sandbox(session, err.message);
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

static void on_jail(void *context)
{
    session_note(context);
}

static const struct sandbox_handlers sandbox_handlers = {on_event, on_sandbox_lost, save, on_jail};

static struct sandbox_plan plan_sandbox(const struct session *session)
{
    return (struct sandbox_plan){.shim = {.session_id = session->record.id.text,
                                          .run_fd = session->services->state->run_fd,
                                          .host_id = session->jail.host_id,
                                          .limits = &session->limits},
                                 .jail = &session->jail,
                                 .limiter = session->limiter,
                                 .network = session->network,
                                 .lineage = session->lineage};
}

static void open_sandbox(struct session *session, const struct session *parent, struct error *err)
{
    const struct services *services = session->services;
    const struct host_ids *ids = &services->host_ids;
    struct jail_plan *jail = &session->jail;
    struct sandbox_plan plan = plan_sandbox(session);

    /* An adopted session's id, and its namespaces' owner, may be from another `uid_range`. */
    bool is_in_range = ids->count == 0 || jail->host_id - ids->first < ids->count;
    int outer = is_in_range ? templates_namespace(services->templates, session->profile) : -1;

    jail->owner_id = parent ? parent->jail.owner_id : outer >= 0 ? ids->first : jail->host_id;
    plan.shim.nest_fd = outer;
    plan.shim.owner_id = jail->owner_id;
    plan.shim.inner_id = outer < 0 ? 0 : host_ids_outer_name(ids, jail->host_id);
    plan.parent = parent ? parent->sandbox : NULL;
    session->sandbox = sandbox_new(services->loop, &plan, &sandbox_handlers, session, err);
    session->shim_lingers = false;
    session_note(session);
}

bool session_inherit_sandbox(struct session *session, const struct sandbox_marks *marks,
                             struct error *err)
{
    struct sandbox_plan plan = plan_sandbox(session);

    plan.inherited = marks;
    session->sandbox = sandbox_new(session->services->loop, &plan, &sandbox_handlers, session, err);
    return session->sandbox != NULL;
}

struct sandbox *session_sandbox(struct session *session, struct error *err)
{
    if (!session->sandbox)
        open_sandbox(session, NULL, err);
    return session->sandbox;
}

bool session_has_jail(const struct session *session)
{
    return sandbox_has_jail(session->sandbox);
}

struct shim *session_running_shim(const struct session *session)
{
    return session->sandbox ? sandbox_shim(session->sandbox) : NULL;
}

static void plan_jail(struct session *session, const char *workspace, const struct session *parent)
{
    struct services *services = session->services;
    struct jail_plan *jail = &session->jail;

    /* A process may join only the namespaces of its own id. */
    jail->action = JAIL_BUILD;
    jail->host_id = parent ? parent->jail.host_id : host_ids_take(&services->host_ids);
    jail_mounts_add(&jail->mounts, JAIL_MOUNT_WORKSPACE, workspace, JAIL_HOME);
    jail_mounts_extend(&jail->mounts, &session->profile->mounts);
    jail->root = alloc_string(session->profile->root);
    string_list_extend(&jail->devices, &session->profile->devices);
}

struct session *session_new(struct services *services, const struct session_request *request,
                            const struct limits *limits, const struct record *record,
                            struct session_keeper keeper, struct error *err)
{
    AUTO_EGRESS_RULES struct egress_rules allow = {0};
    AUTO_FREE char *workspace = record_workspace_path(record, services->state);
    struct session *parent = request->is_nested ? request->parent : NULL;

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
    session->kernels =
        kernel_set_new(&session->context, &services->startup, &session_kernel_handlers, session);
    plan_jail(session, workspace, parent);
    if (request->live)
        session_recovery_prepare(session, request->live);
    session->limiter = limiter_new(services->limiters, session, &session->jail);
    if (request->live)
        limiter_inherit_files(session->limiter);
    session->network = network_new(services->loop, session, session->jail.host_id, &allow);
    session->table = command_table_new(session);
    session->checkpoints = checkpoints_new();
    session->lineage =
        lineage_enter(&services->lineages, record->id, parent ? parent->lineage : NULL);
    session->timer = timer_new(services->loop, session_free, session);
    if (parent) {
        /* If this fails, so does the fork when it asks for the sandbox or the seed. */
        session->fork_depth = parent->fork_depth + 1;
        open_sandbox(session, parent, err);
    }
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

void session_open(struct session *session, const struct session_request *request,
                  const struct limits *limits, struct record *record, struct session_keeper keeper)
{
    AUTO_FREE char *workspace = record_workspace_path(record, session->services->state);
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
    alloc_replace(&session->lineage->owner, session->record.owner);
    session->lineage->memory_mb = limits->memory_mb;
    session->runner = runner_new(session, workspace);
    if (!session->is_inherited)
        audit_start(session, was_stopped);
    session_note(session);
    session_touch(session);
    session_watch_idleness(session);
}

void session_set_paused(struct session *session, bool paused, void (*done)(void *context),
                        void *context)
{
    struct shim *shim = session_running_shim(session);
    bool is_change = session->is_paused != paused && !session->ending;

    session->is_paused = paused;
    session_note(session);
    if (shim)
        shim_set_paused(shim, paused);
    limiter_set_paused(session->limiter, paused, done, context);
    if (is_change)
        tell(session, paused ? SESSION_EVENT_PAUSED : SESSION_EVENT_AWAKE);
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
    if (session->is_paused)
        session_set_paused(session, false, NULL, NULL);
}

bool session_is_paused(const struct session *session)
{
    return session->is_paused;
}

bool session_check_awake(const struct session *session, struct error *err)
{
    return !session->is_paused ||
           error_set(err, ERROR_CONFLICT, "the session is paused: resume it first");
}

void session_touch(struct session *session)
{
    idle_watch_touch(session->idle);
    session->record.last_activity_us = clock_wall_us();
    limiter_touch(session->limiter);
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
    return limiter_usage(session->limiter);
}

json_t *session_enforcement(const struct session *session)
{
    return limiter_enforcement(session->limiter);
}

struct limiter *session_limiter(const struct session *session)
{
    return session->limiter;
}

json_t *session_network(const struct session *session)
{
    return network_to_json(session->network);
}

bool session_set_network(struct session *session, json_t *wish, const char *actor,
                         struct network_change *change, struct error *err)
{
    if (!network_set(session->network, wish, actor, change, err))
        return false;

    /* Or a crash of the gateway would bring back rules that were withdrawn. */
    json_object_set_new(session->record.settings, "network", session_network(session));
    if (!record_save(session->services->store, &session->record, err))
        log_warning(session_id(session), "note its network: %s", err->message);
    session_note(session);
    return true;
}

struct command_table *session_table(const struct session *session)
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
    return &session->jail;
}

uid_t session_host_id(const struct session *session)
{
    return session->jail.host_id;
}

int session_fork_depth(const struct session *session)
{
    return session->fork_depth;
}
