#include "sessions/session/session.h"

#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "sessions/session/idle_watch.h"
#include "sessions/session/private.h"
#include "sessions/session/recovery/stored.h"

struct sandbox *session_sandbox(const struct session *session)
{
    return session->sandbox;
}

void session_confirm(struct session *session)
{
    session->is_provisional = false;
    stored_session_save(session);
}

bool session_is_paused(const struct session *session)
{
    return session->state == SESSION_PAUSED;
}

bool session_check_awake(const struct session *session, struct error *err)
{
    return sandbox_check_awake(session->sandbox, err);
}

void session_touch(struct session *session)
{
    idle_watch_touch(session->idle);
    session->is_overstaying = false;
    session->record.last_activity_us = clock_wall_us();
    limiter_touch(sandbox_limiter(session->sandbox));
}

void session_shorten_idle_time(struct session *session)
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
    if (!session->manager->cull_connected)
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

struct store *session_store(const struct session *session)
{
    return session->manager->store;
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
    if (!record_save(session->manager->store, &session->record, err))
        log_warning(session_id(session), "store its network: %s", err->message);
    stored_session_save(session);
    return true;
}

struct command_table *session_commands(const struct session *session)
{
    return session->commands;
}

bool session_is_ending(const struct session *session)
{
    return session->state >= SESSION_ENDING;
}

bool session_holds_code_back(const struct session *session)
{
    return session->sleep || session->waking ||
           (session_is_ending(session) && session_will_wake(session));
}

bool session_will_wake(const struct session *session)
{
    return session->fate == TEARDOWN_KEPT && saved_manifest(&session->record);
}

struct profile *session_share_profile(const struct session *session)
{
    return session->profile;
}

struct kernel_set *session_kernels(const struct session *session)
{
    return session->kernels;
}

struct session *kernel_session(const struct kernel *kernel)
{
    return kernel_set_context_of(kernel);
}

struct kernel *session_add_kernel(struct session *session, const struct kernel_request *request,
                                  struct error *err)
{
    return kernel_set_add(session->kernels, request, err);
}

struct kernel *session_choose_kernel(struct session *session, const char *name, struct error *err)
{
    return kernel_set_choose(session->kernels, name, err);
}

bool session_find_kernel(const struct session *session, const char *name, struct kernel **kernel,
                         struct error *err)
{
    return kernel_set_find(session->kernels, name, kernel, err);
}

struct kernel *session_kernel_at(const struct session *session, size_t index)
{
    return kernel_set_at(session->kernels, index);
}
