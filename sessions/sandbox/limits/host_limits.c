#include "sessions/sandbox/limits/internal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/hash.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "sessions/sandbox/limits/quota.h"

enum {
    WALK_THREADS = 2,
    CLEAR_PATIENCE_MS = 10 * 1000,
    DEFAULT_RESERVE_MB = 1024,
    SMALL_DISK_RESERVE_PERCENT = 5,
};

static const enum cgroup_controller controller_of[] = {
    [RESOURCE_MEMORY] = CGROUP_MEMORY,
    [RESOURCE_CPU] = CGROUP_CPU,
    [RESOURCE_PIDS] = CGROUP_PIDS,
};

const char *resource_key(enum resource resource)
{
    return (const char *[]){"memory_mb", "cpus", "pids", "disk_mb"}[resource];
}

const char *firmness_word(enum firmness firmness)
{
    return (const char *[]){"none", "soft", "hard"}[firmness];
}

bool limiter_options_read(struct limiter_options *options, const json_t *config, struct error *err)
{
    bool use_cgroups = true;
    const char *parent = NULL;
    int64_t reserve_mb = -1;

    if (!json_field_bool(config, "cgroups", &use_cgroups, err) ||
        !json_field_string(config, "cgroup_parent", &parent, err) ||
        !json_field_integer(config, "disk_reserve_mb", 0, 1 << 30, &reserve_mb, err))
        return false;
    if (parent && parent[0] != '/')
        return error_set(err, ERROR_INVALID,
                         "\"cgroup_parent\" must start with /, as in /proc/self/cgroup");
    *options = (struct limiter_options){.without_cgroups = !use_cgroups,
                                        .cgroup_parent = parent,
                                        .has_reserve = reserve_mb >= 0,
                                        .reserve_mb = reserve_mb};
    return true;
}

struct enforcement host_limits_enforcement(const struct host_limits *host_limits,
                                           enum resource resource)
{
    if (resource == RESOURCE_DISK && host_limits->has_quotas)
        return (struct enforcement){FIRMNESS_HARD, "a project quota", NULL};
    if (resource == RESOURCE_DISK)
        return (struct enforcement){FIRMNESS_SOFT, "a file-size limit and a watchdog",
                                    host_limits->quota_obstacle.message};

    const struct cgroup_tree *tree = host_limits->cgroups.of[controller_of[resource]];
    const char *obstacle = host_limits->cgroups.obstacles[controller_of[resource]].message;

    if (tree)
        return (struct enforcement){FIRMNESS_HARD, tree->is_v2 ? "cgroup v2" : "cgroup v1", NULL};
    if (resource != RESOURCE_PIDS)
        return (struct enforcement){FIRMNESS_SOFT, "a watchdog", obstacle};
    if (host_limits->has_process_rlimit)
        return (struct enforcement){FIRMNESS_HARD, "an rlimit", obstacle};
    return (struct enforcement){FIRMNESS_NONE, "nothing", obstacle};
}

static void announce(const struct host_limits *host_limits, bool accepts_soft)
{
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        struct enforcement how = host_limits_enforcement(host_limits, resource);
        bool is_fine =
            how.firmness == FIRMNESS_HARD || (accepts_soft && how.firmness == FIRMNESS_SOFT);

        if (how.obstacle)
            log_write(is_fine ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING, NULL,
                      "limit %s: %s, kept by %s (%s); see `cellblock doctor`",
                      resource_key(resource), firmness_word(how.firmness), how.means, how.obstacle);
        else
            log_debug(NULL, "limit %s: hard, kept by %s", resource_key(resource), how.means);
    }
}

int64_t host_limits_free_bytes(const struct host_limits *host_limits)
{
    struct statvfs disk;

    /* Some file systems report no size at all. */
    if (fstatvfs(host_limits->workspaces_fd, &disk) < 0 || disk.f_blocks == 0)
        return INT64_MAX;
    return (int64_t)(disk.f_bavail * disk.f_frsize);
}

int64_t host_limits_reserve_bytes(const struct host_limits *host_limits)
{
    return host_limits->reserve_bytes;
}

bool host_limits_have_room(const struct host_limits *host_limits, struct error *err)
{
    return host_limits_free_bytes(host_limits) >= host_limits->reserve_bytes ||
           error_set(err, ERROR_UNAVAILABLE,
                     "the state directory has less than %" PRId64 " MiB free (disk_reserve_mb)",
                     host_limits->reserve_bytes / (int64_t)MIB);
}

static int64_t choose_reserve(int fd, const struct limiter_options *options)
{
    struct statvfs disk = {0};

    if (options->has_reserve)
        return options->reserve_mb * (int64_t)MIB;
    fstatvfs(fd, &disk);
    return (int64_t)MIN(DEFAULT_RESERVE_MB * MIB,
                        disk.f_blocks * disk.f_frsize / 100 * SMALL_DISK_RESERVE_PERCENT);
}

/* Before Linux 5.14, RLIMIT_NPROC counts all of a user's processes, and not one namespace's. */
static bool process_rlimit_is_per_session(void)
{
    struct utsname system;

    return geteuid() == 0 || (uname(&system) == 0 && strverscmp(system.release, "5.14") >= 0);
}

/* The name follows the state directory, so that a gateway finds what its predecessor left. */
static void open_cgroups(struct host_limits *host_limits, const char *state_path,
                         const struct stat *info, const char *parent)
{
    AUTO_FREE char *identity = alloc_format("%ju %s", (uintmax_t)info->st_ino, state_path);
    AUTO_FREE char *name = alloc_format("%016" PRIx64, hash_bytes(bytes_of(identity)));

    cgroups_open(&host_limits->cgroups, name, parent);
}

static void sweep(void *context)
{
    cgroups_sweep(context);
}

struct host_limits *host_limits_new(struct event_base *loop, const struct state_dir *state,
                                    const struct limiter_options *options, struct error *err)
{
    struct host_limits *host_limits = alloc_zeroed(sizeof(*host_limits));
    struct stat info = {0};

    host_limits->loop = loop;
    TAILQ_INIT(&host_limits->all);
    pthread_mutex_init(&host_limits->setup_lock, NULL);
    host_limits->next_round = timer_new(loop, watchdog_start_round, host_limits);
    host_limits->is_idle = true;
    host_limits->setup = workers_new(loop, 1, err);
    host_limits->quick = workers_new(loop, 1, err);
    host_limits->walks = workers_new(loop, WALK_THREADS, err);
    if (!host_limits->setup || !host_limits->quick || !host_limits->walks) {
        host_limits_free(host_limits);
        return NULL;
    }

    fstat(state->workspaces_fd, &info);
    host_limits->workspaces_fd = state->workspaces_fd;
    host_limits->device = info.st_dev;
    host_limits->reserve_bytes = choose_reserve(state->workspaces_fd, options);
    host_limits->has_quotas =
        quota_is_available(state->workspaces_fd, &host_limits->quota_obstacle);
    host_limits->has_process_rlimit = process_rlimit_is_per_session();
    for (size_t i = 0; i < CGROUP_CONTROLLERS; i++)
        error_set(&host_limits->cgroups.obstacles[i], ERROR_FORBIDDEN,
                  "the config turns cgroups off");
    if (!options->without_cgroups)
        open_cgroups(host_limits, state->path, &info, options->cgroup_parent);
    if (host_limits->cgroups.count > 0)
        workers_run(host_limits->walks, sweep, NULL, &host_limits->cgroups);
    announce(host_limits, options->accepts_soft);
    return host_limits;
}

void host_limits_free(struct host_limits *host_limits)
{
    if (!host_limits)
        return;
    workers_free(host_limits->setup);
    workers_free(host_limits->quick);
    workers_free(host_limits->walks);
    timer_free(host_limits->next_round);
    cgroups_sweep(&host_limits->cgroups);
    cgroups_close(&host_limits->cgroups);
    pthread_mutex_destroy(&host_limits->setup_lock);
    free(host_limits);
}

void host_limits_list_cgroups(const struct host_limits *host_limits, struct string_list *names)
{
    cgroups_list(&host_limits->cgroups, names);
}

void host_limits_clear_session(struct host_limits *host_limits, const char *id)
{
    /* Set-up that has begun must finish first. Any other will see that its limiter is closed. */
    pthread_mutex_lock(&host_limits->setup_lock);
    pthread_mutex_unlock(&host_limits->setup_lock);

    if (!cgroup_session_remove(&host_limits->cgroups, id, CLEAR_PATIENCE_MS))
        log_warning(id, "a process will not end, so its cgroup is left in place");
    if (host_limits->has_quotas)
        quota_lift(host_limits->workspaces_fd, id);
}
