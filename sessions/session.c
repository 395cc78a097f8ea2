#include "sessions/session_internal.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/uuid.h"
#include "sessions/audit/audit.h"
#include "sessions/catalog.h"
#include "sessions/executions/runner.h"
#include "sessions/launch.h"
#include "sessions/secrets.h"

struct session {
    struct services *services;
    struct record record;
    struct owner *owner;
    struct profile *profile;
    struct limits limits;
    void (*on_end)(struct session *session, void *context);
    void *context;

    struct jail_plan jail;
    struct budget *budget;
    struct runner *runner;
    struct network *network;
    struct sandbox *sandbox;
    struct roster *roster;
    struct kernel *kernels[CONTROL_MAX_KERNELS];
    size_t kernel_count;
    uint32_t last_kernel_number;

    struct timer *timer; /* for idleness, and at the end for freeing */
    int64_t active_at_ms;
    size_t holders;
    bool ending;
    bool is_deleted;
};

static void session_free(struct session *session)
{
    struct error err;

    json_object_set_new(session->record.settings, "network", session_network(session));
    if (!record_save(session->services->store, &session->record, &err))
        log_warning(session->record.id.text, "note that it has stopped: %s", err.message);
    session->on_end(session, session->context);
    roster_free(session->roster);

    int init_pidfd = sandbox_free(session->sandbox);
    network_free(session->network);
    budget_free(session->budget);
    runner_free(session->runner);
    janitor_clear_session(session->services->janitor, session->record.id.text, init_pidfd,
                          session->is_deleted);
    archive_review(session->services->archive);
    record_clear(&session->record);
    timer_free(session->timer);
    jail_plan_clear(&session->jail);
    profile_release(session->profile);
    owner_release(session->owner);
    free(session);
}

static bool is_in_use(const struct session *session)
{
    for (size_t i = 0; i < session->kernel_count; i++) {
        if (kernel_is_busy(session->kernels[i]))
            return true;
    }
    return (session->holders > 0 && !session->services->cull_connected) ||
           roster_is_awaited(session->roster);
}

static void on_timer(void *context)
{
    struct session *session = context;

    if (session->ending) {
        session_free(session);
        return;
    }
    if (is_in_use(session))
        session_touch(session);

    int64_t left_ms =
        session->active_at_ms + (int64_t)(session->limits.idle_s * 1000) - clock_now_ms();
    if (left_ms > 0)
        timer_start(session->timer, left_ms);
    else
        session_end(session, "it was idle for too long (idle_s)");
}

static void free_when_empty(struct session *session)
{
    if (session->ending && session->kernel_count == 0)
        timer_start(session->timer, 0);
}

void session_end(struct session *session, const char *why)
{
    if (session->ending)
        return;
    log_info(session->record.id.text, "ending: %s", why);
    audit_record(audit_on(session, NULL), "session_end",
                 json_pack("{so}", "reason", audit_text(why)));
    session->ending = true;
    session->record.stop_reason = alloc_string(why);
    timer_stop(session->timer);
    for (size_t i = 0; i < session->kernel_count; i++)
        kernel_stop(session->kernels[i]);
    roster_close(session->roster, why);
    free_when_empty(session);
}

bool session_delete(struct session *session, const char *why, struct error *err)
{
    session->is_deleted = archive_delete(session->services->archive, &session->record, err);
    session_end(session, why);
    return session->is_deleted;
}

void session_forget_kernel(struct session *session, struct kernel *kernel)
{
    size_t kept = 0;

    for (size_t i = 0; i < session->kernel_count; i++) {
        if (session->kernels[i] != kernel)
            session->kernels[kept++] = session->kernels[i];
    }
    session->kernel_count = kept;
    free_when_empty(session);
}

void session_drop_sandbox(struct session *session, const char *why)
{
    AUTO_CLOSE int init_pidfd = -1;
    struct death cause;

    death_set(&cause, "sandbox", "%s", why);
    init_pidfd = sandbox_free(TAKE(session->sandbox));
    roster_lose_jail(session->roster, why);
    for (size_t i = 0; i < session->kernel_count; i++)
        kernel_lose_sandbox(session->kernels[i], &cause);
}

static void on_sandbox_lost(const char *why, void *context)
{
    session_drop_sandbox(context, why);
}

static bool pass_to_kernel(struct session *session, const struct frame *event, struct error *err)
{
    for (size_t i = 0; i < session->kernel_count; i++) {
        if (kernel_number(session->kernels[i]) == event->header.target)
            return kernel_take_event(session->kernels[i], event, err);
    }
    return true;
}

static void on_event(const struct frame *event, struct rights *rights, void *context)
{
    struct session *session = context;
    struct error err;

    if (!roster_take_event(session->roster, event, &err) || !pass_to_kernel(session, event, &err)) {
        error_wrap(&err, "the session's shim broke the protocol");
        session_drop_sandbox(session, err.message);
    }
}

struct sandbox *session_sandbox(struct session *session, struct error *err)
{
    static const struct sandbox_handlers handlers = {on_event, on_sandbox_lost};
    struct sandbox_plan plan = {.shim = {.session_id = session->record.id.text,
                                         .run_fd = session->services->state->run_fd,
                                         .host_id = session->jail.host_id,
                                         .limits = &session->limits},
                                .jail = &session->jail,
                                .budget = session->budget,
                                .network = session->network};

    if (!session->sandbox)
        session->sandbox = sandbox_new(session->services->loop, &plan, &handlers, session, err);
    return session->sandbox;
}

struct shim *session_running_shim(const struct session *session)
{
    return session->sandbox ? sandbox_shim(session->sandbox) : NULL;
}

static bool has_room_for_kernel(const struct session *session, struct error *err)
{
    if (session->ending)
        return error_set(err, ERROR_CONFLICT, "the session is ending");
    if (session->kernel_count == CONTROL_MAX_KERNELS)
        return error_set(err, ERROR_CONFLICT, "a session has at most %d kernels",
                         CONTROL_MAX_KERNELS);
    if (gate_crowd(session->services->gate) >= session->services->max_crowd)
        return error_set(err, ERROR_UNAVAILABLE, "too many kernels are starting (max_waiting)");
    return true;
}

static bool plan_launch(const struct session *session, const struct kernelspec *spec,
                        const char *id, const struct kernel_request *request, struct launch *launch,
                        struct error *err)
{
    AUTO_STRINGS struct string_list base_env = {0};
    AUTO_STRINGS struct string_list own_env = {0};

    budget_add_env(session->budget, &base_env);
    launch_base_env(session->profile, &base_env);
    if (!json_field_variables(session->record.settings, "env", &own_env, err))
        return false;
    if (request->env)
        string_list_merge_variables(&own_env, request->env);
    string_list_set_variable(&own_env, "KERNEL_ID", id);
    return launch_plan(launch, spec, &base_env, &own_env, request->cwd ? request->cwd : JAIL_HOME,
                       err) &&
           secrets_check(&session->services->secrets, &launch->mounts, err);
}

struct kernel *session_add_kernel(struct session *session, const struct kernel_request *request,
                                  struct error *err)
{
    CLEANUP(launch_clear) struct launch launch = {0};
    struct uuid id = uuid_new();
    struct kernelspec *spec = has_room_for_kernel(session, err)
                                  ? catalog_load(session->profile, request->spec_name, err)
                                  : NULL;

    if (!spec || !plan_launch(session, spec, id.text, request, &launch, err)) {
        kernelspec_free(spec);
        return NULL;
    }
    log_info(session->record.id.text, "starting kernel %s (%s)", id.text, spec->name);
    roster_meet_kernel(session->roster, &launch);

    struct kernel *kernel =
        kernel_new(session, id.text, ++session->last_kernel_number, spec, &launch);
    session->kernels[session->kernel_count++] = kernel;
    runner_follow_kernel(session->runner, kernel);
    if (session->services->on_kernel)
        session->services->on_kernel(kernel, session->services->on_kernel_context);
    return kernel;
}

static void plan_jail(struct session *session, const char *workspace)
{
    session->jail.action = JAIL_BUILD;
    session->jail.host_id = host_ids_take(&session->services->host_ids);
    jail_mounts_add(&session->jail.mounts, JAIL_MOUNT_WORKSPACE, workspace, JAIL_HOME);
    jail_mounts_extend(&session->jail.mounts, &session->profile->mounts);
    session->jail.root = alloc_string(session->profile->root);
    string_list_extend(&session->jail.devices, &session->profile->devices);
}

struct session *session_new(struct services *services, const struct session_request *request,
                            const struct limits *limits, struct record *record,
                            void (*on_end)(struct session *session, void *context), void *context,
                            struct error *err)
{
    AUTO_EGRESS_RULES struct egress_rules allow = {0};
    AUTO_FREE char *workspace = record_workspace_path(record, services->state);
    bool was_stopped = record->stop_reason != NULL;

    if (!network_policy_grant(&request->profile->network, request->network, &allow, err)) {
        error_wrap(err, "\"network\"");
        return NULL;
    }
    free(TAKE(record->stop_reason));
    if (!file_make_directories(workspace, 0700, err) ||
        (was_stopped && !record_save(services->store, record, err)))
        return NULL;

    struct session *session = alloc_zeroed(sizeof(*session));
    session->services = services;
    session->record = *record;
    *record = (struct record){0};
    session->profile = profile_retain(request->profile);
    session->owner = owner_retain(request->owner);
    session->limits = *limits;
    session->on_end = on_end;
    session->context = context;
    plan_jail(session, workspace);
    session->runner = runner_new(session, workspace);
    session->budget = budget_new(services->budgets, session, &session->jail);
    session->network = network_new(services->loop, session, session->jail.host_id, &allow);
    audit_session_start(session, was_stopped);
    session->roster = roster_new(session);
    session->timer = timer_new(services->loop, on_timer, session);
    session_touch(session);
    timer_start(session->timer, (int64_t)(limits->idle_s * 1000));
    return session;
}

void session_touch(struct session *session)
{
    session->active_at_ms = clock_now_ms();
    session->record.last_activity_us = clock_wall_us();
    budget_touch(session->budget);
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

struct kernel *session_kernel_at(const struct session *session, size_t index)
{
    return index < session->kernel_count ? session->kernels[index] : NULL;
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
    return budget_usage(session->budget);
}

json_t *session_enforcement(const struct session *session)
{
    return budget_enforcement(session->budget);
}

struct budget *session_budget(const struct session *session)
{
    return session->budget;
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
    return true;
}

struct roster *session_roster(const struct session *session)
{
    return session->roster;
}

struct services *session_services(const struct session *session)
{
    return session->services;
}

bool session_is_ending(const struct session *session)
{
    return session->ending;
}
