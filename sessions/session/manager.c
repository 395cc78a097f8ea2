#include "sessions/session/manager.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "host/child.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/watch.h"
#include "protocol/base/worker.h"
#include "sessions/kernelspec/catalog.h"
#include "sessions/policy/secrets.h"
#include "sessions/session/admission.h"
#include "sessions/session/pool.h"
#include "sessions/session/recovery/live.h"
#include "sessions/session/session_state.h"
#include "sessions/workspace/hold.h"
#include "sessions/workspace/named.h"

#define MAX_METADATA_BYTES (64 * KIB)

enum {
    REST_MS = 2000,
    COPIER_THREADS = 8, /* a quarter for each owner */
    /* Enough for one start, with some left for the clients of the sessions that are running. */
    SPARE_DESCRIPTORS = 48,
};

struct manager {
    struct services services;
    struct watch *reaper;
    struct timer *rest;             /* runs once there has been no session for a moment */
    TAILQ_HEAD(, session) sessions; /* oldest first */
    struct id_index by_id;
    struct admission caps;
    bool is_draining;
    void (*on_shut_down)(void *context);
    void *context;
};

static void finish_if_empty(void *context)
{
    struct manager *manager = context;

    if (manager->on_shut_down && manager->by_id.count == 0 &&
        pool_is_empty(manager->services.pool) &&
        !teardown_is_under_way(manager->services.teardowns, NULL))
        manager->on_shut_down(manager->context);
}

static void give_memory_back(void *context)
{
    struct manager *manager = context;

    if (manager->by_id.count > 0)
        return;
    store_drop_cache(manager->services.store);
    malloc_trim(0);
}

static void on_session_end(struct session *session, void *context)
{
    struct manager *manager = context;

    TAILQ_REMOVE(&manager->sessions, session, entry);
    id_index_remove(&manager->by_id, &session->by_id);
    if (manager->by_id.count == 0)
        timer_start(manager->rest, REST_MS);
}

static bool is_ending(const struct manager *manager, const char *id)
{
    const struct session *session = manager_find_session(manager, id);

    return session ? session_is_ending(session)
                   : teardown_is_under_way(manager->services.teardowns, id);
}

bool manager_await_end(struct manager *manager, const char *id, struct end_wait *wait)
{
    if (!is_ending(manager, id))
        return false;
    teardown_await(manager->services.teardowns, id, wait);
    return true;
}

static bool has_room(const struct manager *manager, const struct owner *owner,
                     const struct limits *limits, struct error *err)
{
    if (manager->on_shut_down)
        return error_set(err, ERROR_UNAVAILABLE, "the gateway is shutting down");
    if (manager->is_draining)
        return error_set(err, ERROR_UNAVAILABLE, "the gateway is draining, and starts no session");
    return admission_check(&manager->caps, TAILQ_FIRST(&manager->sessions),
                           &manager->services.sandboxes.lineages, owner, limits->memory_mb, err) &&
           limiters_have_room(manager->services.sandboxes.limiters, err) &&
           store_check(manager->services.store, err) &&
           /* Or a session that runs again would then be marked as stopped. */
           pending_writes_settle(manager->services.pending_writes, err) &&
           fd_check_spare(SPARE_DESCRIPTORS, err);
}

static bool admit(const struct manager *manager, const struct session_request *request,
                  struct limits *limits, struct error *err)
{
    *limits = request->profile->limits;
    if (!limits_read(limits, request->limits, err) ||
        !limits_check(limits, &request->profile->ceilings, err))
        return error_wrap(err, "\"limits\"");
    return has_room(manager, request->owner, limits, err);
}

bool manager_would_admit(const struct manager *manager, const struct session_request *request,
                         struct error *err)
{
    return admit(manager, request, &(struct limits){0}, err);
}

/* Takes over what is in `record`, if it succeeds. `spare` may be NULL. */
static struct session *run(struct manager *manager, struct session *spare,
                           const struct session_request *request, const struct limits *limits,
                           struct record *record, struct error *err)
{
    struct session_keeper keeper = {on_session_end, manager};
    struct session *session =
        spare ? spare : session_new(&manager->services, request, limits, record, keeper, err);

    if (!session)
        return NULL;
    session_open(session, request, limits, record, keeper);
    TAILQ_INSERT_TAIL(&manager->sessions, session, entry);
    id_index_add(&manager->by_id, &session->by_id, session_id(session), session);
    manager->services.meters.sessions_started += !request->live;
    if (!request->live)
        session_observers_tell(&manager->services.observers, session_id(session),
                               SESSION_EVENT_STARTED);
    return session;
}

static bool check_labels(const struct session_request *request, struct error *err)
{
    if (request->workspace && !named_check(request->workspace, err))
        return false;
    if (request->metadata &&
        json_dumpb(request->metadata, NULL, 0, JSON_COMPACT) > MAX_METADATA_BYTES)
        return error_set(err, ERROR_INVALID, "\"metadata\" is over %zu bytes", MAX_METADATA_BYTES);
    return true;
}

struct session *manager_create_session(struct manager *manager,
                                       const struct session_request *request, struct error *err)
{
    struct limits limits;

    if (!check_labels(request, err) || !admit(manager, request, &limits, err))
        return NULL;
    if (request->workspace &&
        !named_create(manager->services.workspaces, owner_name(request->owner), request->workspace,
                      &(bool){false}, err))
        return NULL;

    struct session *spare =
        start_queue_is_filled_by(manager->services.startup.queue, owner_name(request->owner))
            ? NULL
            : pool_offer(manager->services.pool, request, &limits);
    AUTO_RECORD struct record record = {
        .id = spare ? session_record(spare)->id : uuid_new(),
        .owner = alloc_string(owner_name(request->owner)),
        .workspace = alloc_string(request->workspace),
        .settings = json_pack("{ss* ss so sO* sO* ss*}", "kernel", request->kernel, "profile",
                              request->profile->name, "limits", limits_to_json(&limits), "env",
                              request->env, "metadata", request->metadata, "forked_from",
                              request->parent ? session_id(request->parent) : NULL),
    };
    bool is_marked = request->is_provisional && manager->services.boot.text[0];
    if (!record_insert(manager->services.store, &record, &request->idempotency,
                       is_marked ? LIVE_PROVISIONAL : NULL, err))
        return NULL;

    if (spare)
        pool_take(manager->services.pool, spare);

    struct session *session = run(manager, spare, request, &limits, &record, err);
    if (!session) {
        store_write(manager->services.store,
                    SQL("DELETE FROM sessions WHERE key = ?", SQL_INT(record.key)),
                    &(struct error){0});
    }
    return session;
}

bool manager_is_stopping(const struct manager *manager, const char *id)
{
    return is_ending(manager, id) || (!manager_find_session(manager, id) &&
                                      cleaner_is_clearing(manager->services.sandboxes.cleaner, id));
}

struct session *manager_resume_session(struct manager *manager, const struct record *record,
                                       struct owner *caller, const struct profiles *profiles,
                                       struct error *err)
{
    if (manager_find_session(manager, record->id.text) ||
        manager_is_stopping(manager, record->id.text)) {
        error_set(err, ERROR_UNAVAILABLE, "the session is still stopping; try again in a moment");
        return NULL;
    }

    /* An admin who revives another's session leaves it theirs. */
    bool is_own = strcmp(owner_name(caller), record->owner) == 0;
    struct owner *owner = is_own ? owner_retain(caller) : owner_new(record->owner, false);
    struct session_request request = {
        .profile = owner_choose_profile(owner, profiles, record_setting(record, "profile"), err),
        .limits = json_object_get(record->settings, "limits"),
        .network = json_object_get(record->settings, "network"),
        .owner = owner};
    AUTO_RECORD struct record own = {0};
    struct session *session = NULL;
    struct limits limits;

    if (request.profile && admit(manager, &request, &limits, err) &&
        hold_check_record(manager->services.workspaces, record, err) &&
        record_load(manager->services.store, record->id.text, &own, err))
        session = run(manager, NULL, &request, &limits, &own, err);
    owner_release(owner);
    return session;
}

struct session *manager_inherit_session(struct manager *manager,
                                        const struct session_request *request,
                                        const struct limits *limits, struct record *record,
                                        struct error *err)
{
    return run(manager, NULL, request, limits, record, err);
}

struct services *manager_services(struct manager *manager)
{
    return &manager->services;
}

bool manager_delete_session(struct manager *manager, const struct record *record, const char *why,
                            struct error *err)
{
    struct session *session = manager_find_session(manager, record->id.text);

    return session ? session_delete(session, why, err)
                   : archive_delete_stopped(manager->services.archive, record, why, err);
}

size_t manager_count_users(const struct manager *manager, const char *owner, const char *name)
{
    size_t count = 0;

    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        const struct record *record = session_record(session);

        count += record->workspace && strcmp(record->workspace, name) == 0 &&
                 strcmp(record->owner, owner) == 0;
    }
    return count;
}

void manager_warm_up(struct manager *manager, struct profile *profile, const char *spec_name)
{
    AUTO_FREE char *name = catalog_default(profile, spec_name);

    pool_fill(manager->services.pool, profile, name);
}

struct workspaces *manager_workspaces(const struct manager *manager)
{
    return manager->services.workspaces;
}

struct importer *manager_importer(const struct manager *manager)
{
    return manager->services.importer;
}

struct command_table *manager_commands(struct manager *manager, const struct record *record,
                                       struct error *err)
{
    return command_table_of(&manager->services.tables, manager->services.loop,
                            manager->services.store, record, err);
}

void manager_observe(struct manager *manager, struct session_observer *observer)
{
    LIST_INSERT_HEAD(&manager->services.observers, observer, entry);
}

void manager_announce_kernels(struct manager *manager,
                              void (*on_kernel)(struct kernel *kernel, void *context),
                              void *context)
{
    manager->services.on_kernel = on_kernel;
    manager->services.on_kernel_context = context;
}

struct store *manager_store(const struct manager *manager)
{
    return manager->services.store;
}

const struct state_dir *manager_state_dir(const struct manager *manager)
{
    return manager->services.state;
}

struct session *manager_find_session(const struct manager *manager, const char *id)
{
    return id_index_find(&manager->by_id, id);
}

size_t manager_session_count(const struct manager *manager)
{
    return manager->by_id.count;
}

struct session *manager_next_session(const struct manager *manager, const struct session *session)
{
    return session ? TAILQ_NEXT(session, entry) : TAILQ_FIRST(&manager->sessions);
}

bool manager_is_ready(const struct manager *manager, struct error *err)
{
    return has_room(manager, NULL, &(struct limits){.memory_mb = 1}, err);
}

int64_t manager_reserve_bytes(const struct manager *manager)
{
    return limiters_reserve_bytes(manager->services.sandboxes.limiters);
}

const struct meters *manager_meters(const struct manager *manager)
{
    return &manager->services.meters;
}

void manager_set_draining(struct manager *manager, bool is_draining)
{
    manager->is_draining = is_draining;
}

bool manager_is_draining(const struct manager *manager)
{
    return manager->is_draining;
}

void manager_shut_down(struct manager *manager, void (*done)(void *context), void *context)
{
    manager->on_shut_down = done;
    manager->context = context;
    for (struct session *session = NULL; (session = manager_next_session(manager, session));)
        session_end(session, "the gateway is shutting down");
    pool_close(manager->services.pool);
    finish_if_empty(manager);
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
    return host_ids_settle(&services->sandboxes.ids, geteuid(), buffer_bytes(&map).data, err);
}

static void add_secrets(struct string_list *secrets, const struct string_list *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        secrets_add(secrets, paths->items[i]);
}

static bool guard_secrets(struct services *services, const struct manager_options *options,
                          struct error *err)
{
    secrets_add(&services->secrets, services->state->path);
    add_secrets(&services->secrets, options->secrets);
    return secrets_check_profiles(&services->secrets, options->profiles, err);
}

bool manager_check_profiles(const struct manager *manager, const struct profiles *profiles,
                            const struct string_list *secrets, struct error *err)
{
    AUTO_STRINGS struct string_list all = {0};

    string_list_extend(&all, &manager->services.secrets);
    add_secrets(&all, secrets);
    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        if (!secrets_check_profile(&all, session_profile(session), err) ||
            !secrets_check_jail(&all, session_jail(session), err))
            return error_wrap(err, "session %s is running", session_id(session));
    }
    return secrets_check_profiles(&all, profiles, err);
}

void manager_take_profiles(struct manager *manager, const struct profiles *profiles,
                           const struct string_list *secrets)
{
    struct services *services = &manager->services;

    add_secrets(&services->secrets, secrets);
    pool_clear(services->pool);
    templates_reset(services->sandboxes.templates, profiles);
    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        templates_distrust(services->sandboxes.templates, &session_jail(session)->mounts);
        templates_distrust(services->sandboxes.templates,
                           &session_profile(session)->mounts); /* its forks' */
    }
}

static bool open_services(struct services *services, const struct manager_options *options,
                          struct error *err)
{
    services->state = state_dir_open(options->state_dir, err);
    if (!services->state || !guard_secrets(services, options, err) || !settle_ids(services, err) ||
        !child_become_subreaper(err))
        return false;

    AUTO_FREE char *store_path = alloc_format("%s/store.db", services->state->path);
    if (!(services->sandboxes.limiters =
              limiters_new(services->loop, services->state, &options->limiter, err)) ||
        !(services->store = store_open(services->loop, store_path, err)))
        return false;

    int64_t reserve_bytes = limiters_reserve_bytes(services->sandboxes.limiters);
    struct cleaner_plan cleaning = {services->state, services->store, services->sandboxes.limiters,
                                    &services->sandboxes.lineages};

    store_set_reserve(services->store, reserve_bytes);
    return (services->workspaces =
                workspaces_new(services->loop, services->state, reserve_bytes, err)) &&
           (services->pending_writes = pending_writes_new(services->loop, services->store)) &&
           (services->importer = importer_new(services->loop, services->store, err)) &&
           (services->changes = change_hub_new(services->loop, err)) &&
           (services->copiers = workers_new(services->loop, COPIER_THREADS, err)) &&
           (services->sandboxes.cleaner = cleaner_new(services->loop, &cleaning, err)) &&
           (services->archive = archive_new(services, &options->retention, err));
}

struct manager *manager_new(struct event_base *loop, const struct manager_options *options,
                            struct error *err)
{
    struct manager *manager = alloc_zeroed(sizeof(*manager));
    struct services *services = &manager->services;

    TAILQ_INIT(&manager->sessions);
    manager->caps = (struct admission){options->max_sessions, options->max_memory_mb};
    *services = (struct services){
        .loop = loop,
        .startup = {.queue = start_queue_new(loop, (size_t)options->max_starting),
                    .secrets = &services->secrets,
                    .max_starts_per_owner = (size_t)(options->max_starting + options->max_waiting),
                    .timeout_ms = (int64_t)(options->start_timeout_s * 1000)},
        .sandboxes.ids = options->host_ids,
        .start_timeout_ms = (int64_t)(options->start_timeout_s * 1000),
        .cull_connected = options->cull_connected,
        .is_brief = options->is_brief,
    };
    if (!open_services(services, options, err) ||
        !(services->teardowns = teardowns_new(services, finish_if_empty, manager, err))) {
        manager_free(manager);
        return NULL;
    }
    manager->rest = timer_new(loop, give_memory_back, manager);
    manager->reaper = watch_signal(loop, SIGCHLD, on_child_signal, NULL);
    services->pool = pool_new(services, finish_if_empty, manager);
    services->sandboxes.templates =
        templates_new(&(struct templates_plan){.loop = loop,
                                               .ids = &services->sandboxes.ids,
                                               .patience_ms = services->start_timeout_ms / 2,
                                               .is_brief = options->is_brief,
                                               .on_loss = pool_renew,
                                               .context = services->pool},
                      options->profiles);
    raise_descriptor_limit();
    return manager;
}

void manager_free(struct manager *manager)
{
    if (!manager)
        return;
    manager->on_shut_down = NULL;
    teardowns_free(manager->services.teardowns);
    templates_free(manager->services.sandboxes.templates);
    pool_free(manager->services.pool);
    workers_free(manager->services.copiers);
    workspaces_free(manager->services.workspaces);
    archive_free(manager->services.archive);
    cleaner_free(manager->services.sandboxes.cleaner);
    importer_free(manager->services.importer);
    change_hub_free(manager->services.changes);
    command_tables_clear(&manager->services.tables);
    pending_writes_free(manager->services.pending_writes);
    store_close(manager->services.store);
    limiters_free(manager->services.sandboxes.limiters);
    child_reap();
    watch_free(manager->reaper);
    timer_free(manager->rest);
    start_queue_free(manager->services.startup.queue);
    state_dir_close(manager->services.state);
    string_list_clear(&manager->services.secrets);
    free(manager);
}
