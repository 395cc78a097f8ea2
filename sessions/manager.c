#include "sessions/manager.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/watch.h"
#include "sessions/admission.h"
#include "sessions/child.h"
#include "sessions/janitor.h"
#include "sessions/secrets.h"
#include "sessions/session_internal.h"

enum {
    JANITOR_THREADS = 2
};

struct manager {
    struct services services;
    struct watch *reaper;
    struct session **sessions; /* oldest first */
    size_t count;
    struct admission caps;
    void (*on_shut_down)(void *context);
    void *context;
};

static void on_session_end(struct session *session, void *context)
{
    struct manager *manager = context;
    size_t kept = 0;

    for (size_t i = 0; i < manager->count; i++) {
        if (manager->sessions[i] != session)
            manager->sessions[kept++] = manager->sessions[i];
    }
    manager->count = kept;
    if (manager->on_shut_down && manager->count == 0)
        manager->on_shut_down(manager->context);
}

static bool has_room(const struct manager *manager, const struct owner *owner,
                     const struct limits *limits, struct error *err)
{
    if (manager->on_shut_down)
        return error_set(err, ERROR_UNAVAILABLE, "the gateway is shutting down");
    return admission_check(&manager->caps, manager->sessions, manager->count, owner,
                           limits->memory_mb, err) &&
           budgets_have_room(manager->services.budgets, err);
}

struct session *manager_create_session(struct manager *manager,
                                       const struct session_request *request, struct error *err)
{
    struct limits limits = request->profile->limits;

    if (!limits_read(&limits, request->limits, err) ||
        !limits_check(&limits, &request->profile->ceilings, err)) {
        error_wrap(err, "\"limits\"");
        return NULL;
    }
    if (!has_room(manager, request->owner, &limits, err))
        return NULL;

    struct session *session =
        session_new(&manager->services, request, &limits, on_session_end, manager, err);
    if (session) {
        manager->sessions =
            alloc_resize(manager->sessions, manager->count + 1, sizeof(struct session *));
        manager->sessions[manager->count++] = session;
    }
    return session;
}

struct session *manager_find_session(const struct manager *manager, const char *id)
{
    for (size_t i = 0; i < manager->count; i++) {
        if (strcmp(session_id(manager->sessions[i]), id) == 0)
            return manager->sessions[i];
    }
    return NULL;
}

void manager_shut_down(struct manager *manager, void (*done)(void *context), void *context)
{
    manager->on_shut_down = done;
    manager->context = context;
    for (size_t i = 0; i < manager->count; i++)
        session_end(manager->sessions[i], "the gateway is shutting down");
    if (manager->count == 0)
        done(context);
}

static void on_child_signal(void *context)
{
    child_reap();
}

/* Each session takes a handful of descriptors, and the usual soft limit is 1024. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static bool settle_ids(struct services *services, struct error *err)
{
    AUTO_BUFFER struct buffer map = {0};

    if (!file_read("/proc/self/uid_map", 64 * KIB, &map, err))
        return error_wrap(err, "this Linux has no user namespaces, or no /proc");
    return host_ids_settle(&services->host_ids, geteuid(), buffer_bytes(&map).data, err);
}

static bool guard_secrets(struct services *services, const struct manager_options *options,
                          struct error *err)
{
    secrets_add(&services->secrets, services->state->path);
    for (size_t i = 0; i < options->secrets->count; i++)
        secrets_add(&services->secrets, options->secrets->items[i]);
    for (size_t i = 0; i < options->profiles->count; i++) {
        if (!secrets_check(&services->secrets, &options->profiles->items[i]->mounts, err))
            return false;
    }
    return true;
}

struct manager *manager_new(struct event_base *loop, const struct manager_options *options,
                            struct error *err)
{
    struct manager *manager = alloc_zeroed(sizeof(*manager));
    struct services *services = &manager->services;

    manager->caps = (struct admission){options->max_sessions, options->max_memory_mb};
    *services = (struct services){
        .loop = loop,
        .gate = gate_new(loop, (size_t)options->max_starting),
        .host_ids = options->host_ids,
        .max_crowd = (size_t)(options->max_starting + options->max_waiting),
        .start_timeout_ms = (int64_t)(options->start_timeout_s * 1000),
        .cull_connected = options->cull_connected,
    };
    services->state = state_dir_open(options->state_dir, err);
    services->janitor = services->state ? workers_new(loop, JANITOR_THREADS, err) : NULL;
    if (services->janitor)
        services->budgets = budgets_new(loop, services->state, &options->budget, err);
    if (!services->budgets || !guard_secrets(services, options, err) ||
        !settle_ids(services, err) || !child_adopt_orphans(err)) {
        manager_free(manager);
        return NULL;
    }
    manager->reaper = watch_signal(loop, SIGCHLD, on_child_signal, NULL);
    raise_descriptor_limit();
    janitor_clear_leftovers(services);
    return manager;
}

void manager_free(struct manager *manager)
{
    if (!manager)
        return;
    workers_free(manager->services.janitor);
    budgets_free(manager->services.budgets);
    child_reap();
    watch_free(manager->reaper);
    gate_free(manager->services.gate);
    state_dir_close(manager->services.state);
    string_list_clear(&manager->services.secrets);
    free(manager->sessions);
    free(manager);
}
