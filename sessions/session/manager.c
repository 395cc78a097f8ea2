#include "sessions/session/manager.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "host/child.h"
#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/watch.h"
#include "protocol/base/worker.h"
#include "sessions/kernelspec/public.h"
#include "sessions/policy/public.h"
#include "sessions/session/builders.h"
#include "sessions/session/pool.h"
#include "sessions/session/private.h"
#include "sessions/workspace/public.h"

#define SHUT_DOWN_REASON "the gateway is shutting down"

enum {
    COPIER_THREADS = 8 /* a quarter for each owner */
};

static void finish_if_empty(void *context)
{
    struct manager *manager = context;

    if (manager->on_shut_down && manager->by_id.count == 0 && pool_is_empty(manager->pool) &&
        !teardown_is_under_way(manager->teardowns, NULL))
        manager->on_shut_down(manager->context);
}

static void give_memory_back(void *context)
{
    struct manager *manager = context;

    if (manager->by_id.count > 0)
        return;
    store_drop_cache(manager->store);
    malloc_trim(0);
}

void manager_warm_up(struct manager *manager, struct profile *profile, const char *spec_name)
{
    struct environment_request request = {profile, OWNER_ADMIN, .kernel = spec_name};

    /* If its environment must be built, that begins now, and the first session fills the pool. */
    struct profile *provided =
        environments_provide(manager->environments, &request, NULL, &(struct error){0});
    AUTO_FREE char *name = provided ? catalog_default(provided, spec_name) : NULL;

    if (provided)
        pool_fill(manager->pool, provided, name);
}

struct workspaces *manager_workspaces(const struct manager *manager)
{
    return manager->workspaces;
}

struct importer *manager_importer(const struct manager *manager)
{
    return manager->importer;
}

struct command_table *manager_commands(struct manager *manager, const struct record *record,
                                       struct error *err)
{
    return command_table_of(&manager->command_tables, manager->loop, manager->store, record, err);
}

void manager_observe(struct manager *manager, struct session_observer *observer)
{
    LIST_INSERT_HEAD(&manager->observers, observer, entry);
}

void manager_announce_kernels(struct manager *manager,
                              void (*on_kernel)(struct kernel *kernel, void *context),
                              void *context)
{
    manager->on_kernel = on_kernel;
    manager->on_kernel_context = context;
}

struct store *manager_store(const struct manager *manager)
{
    return manager->store;
}

const struct state_dir *manager_state_dir(const struct manager *manager)
{
    return manager->state;
}

int64_t manager_reserve_bytes(const struct manager *manager)
{
    return host_limits_reserve_bytes(manager->sandboxes.host_limits);
}

const struct meters *manager_meters(const struct manager *manager)
{
    return &manager->meters;
}

void manager_set_draining(struct manager *manager, bool is_draining)
{
    manager->is_draining = is_draining;
    room_make(manager);
}

bool manager_is_draining(const struct manager *manager)
{
    return manager->is_draining;
}

bool manager_is_shutting_down(const struct manager *manager)
{
    return manager->on_shut_down != NULL;
}

void manager_shut_down(struct manager *manager, bool saves, void (*done)(void *context),
                       void *context)
{
    manager->on_shut_down = done;
    manager->context = context;
    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        if (saves)
            session_sleep(session, SLEEP_FORCED, SHUT_DOWN_REASON);
        else
            session_end(session, SHUT_DOWN_REASON);
    }
    pool_close(manager->pool);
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

static bool settle_ids(struct manager *manager, struct error *err)
{
    AUTO_BUFFER struct buffer map = {0};

    if (!file_read("/proc/self/uid_map", 64 * KIB, &map, err))
        return error_wrap(err, "this Linux has no user namespaces, or no /proc");
    return host_ids_settle(&manager->sandboxes.ids, geteuid(), buffer_bytes(&map).data, err);
}

static void add_secrets(struct string_list *secrets, const struct string_list *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        secrets_add(secrets, paths->items[i]);
}

static bool guard_secrets(struct manager *manager, const struct manager_options *options,
                          struct error *err)
{
    secrets_add(&manager->secrets, manager->state->path);
    add_secrets(&manager->secrets, options->secrets);
    return secrets_check_profiles(&manager->secrets, options->profiles, err);
}

bool manager_check_profiles(const struct manager *manager, const struct profiles *profiles,
                            const struct string_list *secrets, struct error *err)
{
    AUTO_STRINGS struct string_list all = {0};

    string_list_extend(&all, &manager->secrets);
    add_secrets(&all, secrets);
    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        if (!secrets_check_profile(&all, session_profile(session), err) ||
            !secrets_check_jail(&all, sandbox_jail(session->sandbox), err))
            return error_wrap(err, "session %s is running", session_id(session));
    }
    return secrets_check_profiles(&all, profiles, err);
}

void manager_take_profiles(struct manager *manager, const struct profiles *profiles,
                           const struct string_list *secrets)
{
    add_secrets(&manager->secrets, secrets);
    manager->profiles = profiles;
    environments_retire_all(manager->environments);
    pool_clear(manager->pool);
    templates_reset(manager->sandboxes.templates, profiles);
    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        templates_distrust(manager->sandboxes.templates, &sandbox_jail(session->sandbox)->mounts);
        templates_distrust(manager->sandboxes.templates,
                           &session_profile(session)->mounts); /* its forks' */
    }
}

/* A project quota could count no layer that sessions share. */
static void prepare_sharing(struct manager *manager)
{
    struct sharing *sharing = &manager->sharing;

    sharing->state = manager->state;
    sharing->has_overlays =
        sharing->has_namespace &&
        host_limits_enforcement(manager->sandboxes.host_limits, RESOURCE_DISK).firmness !=
            FIRMNESS_HARD;
    tracker_budget_init(&sharing->trackers);
}

static bool open_shared(struct manager *manager, const struct manager_options *options,
                        struct error *err)
{
    manager->sharing.has_namespace = options->may_overlay && overlays_enter_namespace();
    manager->state = state_dir_open(options->state_dir, err);
    if (!manager->state || !guard_secrets(manager, options, err) || !settle_ids(manager, err) ||
        !child_become_subreaper(err))
        return false;

    AUTO_FREE char *store_path = alloc_format("%s/store.db", manager->state->path);
    if (!(manager->sandboxes.host_limits =
              host_limits_new(manager->loop, manager->state, &options->limiter, err)) ||
        !(manager->store = store_open(manager->loop, store_path, err)))
        return false;

    int64_t reserve_bytes = host_limits_reserve_bytes(manager->sandboxes.host_limits);
    struct cleaner_plan cleaning = {manager->state, manager->store, manager->sandboxes.host_limits,
                                    &manager->sandboxes.lineages};
    struct archive_plan archiving = {manager->loop, manager->state, manager->store,
                                     &manager->sandboxes, &manager->observers};

    prepare_sharing(manager);
    store_set_reserve(manager->store, reserve_bytes);
    return (manager->workspaces =
                workspaces_new(manager->loop, manager->state, reserve_bytes, err)) &&
           (manager->pending_writes = pending_writes_new(manager->loop, manager->store)) &&
           (manager->importer = importer_new(manager->loop, manager->store, err)) &&
           (manager->changes = change_hub_new(manager->loop, err)) &&
           (manager->copiers = workers_new(manager->loop, COPIER_THREADS, err)) &&
           (manager->sandboxes.cleaner = cleaner_new(manager->loop, &cleaning, err)) &&
           (manager->archive = archive_new(&archiving, &options->retention, err));
}

static bool open_environments(struct manager *manager, const struct manager_options *options,
                              struct error *err)
{
    AUTO_FREE char *own = alloc_format("%s/cache/server", manager->state->path);
    struct environments_plan plan = {.loop = manager->loop,
                                     .state = manager->state,
                                     .store = manager->store,
                                     .secrets = &manager->secrets,
                                     .cache = options->cache_dir ?: own,
                                     .cache_bytes = options->cache_mb * (int64_t)MIB,
                                     .handlers = &builder_handlers,
                                     .context = manager};

    manager->environments = environments_new(&plan, err);
    return manager->environments != NULL;
}

struct manager *manager_new(struct event_base *loop, const struct manager_options *options,
                            struct error *err)
{
    struct manager *manager = alloc_zeroed(sizeof(*manager));

    *manager = (struct manager){
        .loop = loop,
        .startup = {.queue = start_queue_new(loop, (size_t)options->max_starting),
                    .secrets = &manager->secrets,
                    .max_starts_per_owner = (size_t)(options->max_starting + options->max_waiting),
                    .timeout_ms = (int64_t)(options->start_timeout_s * 1000)},
        .sandboxes.ids = options->host_ids,
        .profiles = options->profiles,
        .max_sessions = options->max_sessions,
        .max_memory_mb = options->max_memory_mb,
        .cull_connected = options->cull_connected,
        .save_timeout_s = options->save_timeout_s,
        .max_snapshots = options->max_snapshots,
        .max_snapshots_mb = options->max_snapshots_mb,
        .is_brief = options->is_brief,
    };
    TAILQ_INIT(&manager->sessions);
    TAILQ_INIT(&manager->sleeps);
    if (!open_shared(manager, options, err) || !open_environments(manager, options, err) ||
        !(manager->teardowns =
              teardowns_new(loop, manager->state, manager->sandboxes.cleaner, manager->archive,
                            manager_reserve_bytes(manager), finish_if_empty, manager, err))) {
        manager_free(manager);
        return NULL;
    }
    manager->trim = timer_new(loop, give_memory_back, manager);
    manager->reaper = watch_signal(loop, SIGCHLD, on_child_signal, NULL);
    manager->pool = pool_new(manager, finish_if_empty, manager);
    manager->sandboxes.templates =
        templates_new(&(struct templates_plan){.loop = loop,
                                               .ids = &manager->sandboxes.ids,
                                               .patience_ms = manager->startup.timeout_ms / 2,
                                               .is_brief = options->is_brief,
                                               .on_loss = pool_renew,
                                               .context = manager->pool},
                      options->profiles);
    raise_descriptor_limit();
    return manager;
}

void manager_free(struct manager *manager)
{
    if (!manager)
        return;
    manager->on_shut_down = NULL;
    environments_free(manager->environments);
    teardowns_free(manager->teardowns);
    templates_free(manager->sandboxes.templates);
    pool_free(manager->pool);
    workers_free(manager->copiers);
    workspaces_free(manager->workspaces);
    archive_free(manager->archive);
    cleaner_free(manager->sandboxes.cleaner);
    importer_free(manager->importer);
    change_hub_free(manager->changes);
    command_tables_clear(&manager->command_tables);
    pending_writes_free(manager->pending_writes);
    store_close(manager->store);
    host_limits_free(manager->sandboxes.host_limits);
    child_reap();
    watch_free(manager->reaper);
    timer_free(manager->trim);
    start_queue_free(manager->startup.queue);
    state_dir_close(manager->state);
    string_list_clear(&manager->secrets);
    free(manager);
}
