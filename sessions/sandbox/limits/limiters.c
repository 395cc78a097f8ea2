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

struct enforcement limiters_enforcement(const struct limiters *limiters, enum resource resource)
{
    if (resource == RESOURCE_DISK && limiters->has_quotas)
        return (struct enforcement){FIRMNESS_HARD, "a project quota", NULL};
    if (resource == RESOURCE_DISK)
        return (struct enforcement){FIRMNESS_SOFT, "a file-size limit and a watchdog",
                                    limiters->quota_obstacle.message};

    const struct cgroup_tree *tree = limiters->cgroups.of[controller_of[resource]];
    const char *obstacle = limiters->cgroups.obstacles[controller_of[resource]].message;

    if (tree)
        return (struct enforcement){FIRMNESS_HARD, tree->is_v2 ? "cgroup v2" : "cgroup v1", NULL};
    if (resource != RESOURCE_PIDS)
        return (struct enforcement){FIRMNESS_SOFT, "a watchdog", obstacle};
    if (limiters->has_process_rlimit)
        return (struct enforcement){FIRMNESS_HARD, "an rlimit", obstacle};
    return (struct enforcement){FIRMNESS_NONE, "nothing", obstacle};
}

static void announce(const struct limiters *limiters, bool accepts_soft)
{
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        struct enforcement how = limiters_enforcement(limiters, resource);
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

int64_t limiters_free_bytes(const struct limiters *limiters)
{
    struct statvfs disk;

    /* Some file systems report no size at all. */
    if (fstatvfs(limiters->workspaces_fd, &disk) < 0 || disk.f_blocks == 0)
        return INT64_MAX;
    return (int64_t)(disk.f_bavail * disk.f_frsize);
}

int64_t limiters_reserve_bytes(const struct limiters *limiters)
{
    return limiters->reserve_bytes;
}

bool limiters_have_room(const struct limiters *limiters, struct error *err)
{
    return limiters_free_bytes(limiters) >= limiters->reserve_bytes ||
           error_set(err, ERROR_UNAVAILABLE,
                     "the state directory has less than %" PRId64 " MiB free (disk_reserve_mb)",
                     limiters->reserve_bytes / (int64_t)MIB);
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
static void open_cgroups(struct limiters *limiters, const char *state_path, const struct stat *info,
                         const char *parent)
{
    AUTO_FREE char *identity = alloc_format("%ju %s", (uintmax_t)info->st_ino, state_path);
    AUTO_FREE char *name = alloc_format("%016" PRIx64, hash_bytes(bytes_of(identity)));

    cgroups_open(&limiters->cgroups, name, parent);
}

static void sweep(void *context)
{
    cgroups_sweep(context);
}

struct limiters *limiters_new(struct event_base *loop, const struct state_dir *state,
                              const struct limiter_options *options, struct error *err)
{
    struct limiters *limiters = alloc_zeroed(sizeof(*limiters));
    struct stat info = {0};

    limiters->loop = loop;
    TAILQ_INIT(&limiters->all);
    pthread_mutex_init(&limiters->setup_lock, NULL);
    limiters->next_round = timer_new(loop, watchdog_start_round, limiters);
    limiters->is_idle = true;
    limiters->setup = workers_new(loop, 1, err);
    limiters->quick = workers_new(loop, 1, err);
    limiters->walks = workers_new(loop, WALK_THREADS, err);
    if (!limiters->setup || !limiters->quick || !limiters->walks) {
        limiters_free(limiters);
        return NULL;
    }

    fstat(state->workspaces_fd, &info);
    limiters->workspaces_fd = state->workspaces_fd;
    limiters->device = info.st_dev;
    limiters->reserve_bytes = choose_reserve(state->workspaces_fd, options);
    limiters->has_quotas = quota_is_available(state->workspaces_fd, &limiters->quota_obstacle);
    limiters->has_process_rlimit = process_rlimit_is_per_session();
    for (size_t i = 0; i < CGROUP_CONTROLLERS; i++)
        error_set(&limiters->cgroups.obstacles[i], ERROR_FORBIDDEN, "the config turns cgroups off");
    if (!options->without_cgroups)
        open_cgroups(limiters, state->path, &info, options->cgroup_parent);
    if (limiters->cgroups.count > 0)
        workers_run(limiters->walks, sweep, NULL, &limiters->cgroups);
    announce(limiters, options->accepts_soft);
    return limiters;
}

void limiters_free(struct limiters *limiters)
{
    if (!limiters)
        return;
    workers_free(limiters->setup);
    workers_free(limiters->quick);
    workers_free(limiters->walks);
    timer_free(limiters->next_round);
    cgroups_sweep(&limiters->cgroups);
    cgroups_close(&limiters->cgroups);
    pthread_mutex_destroy(&limiters->setup_lock);
    free(limiters);
}

void limiters_list_cgroups(const struct limiters *limiters, struct string_list *names)
{
    cgroups_list(&limiters->cgroups, names);
}

void limiters_clear_session(struct limiters *limiters, const char *id)
{
    /* Set-up that has begun must finish first. Any other will see that its limiter is closed. */
    pthread_mutex_lock(&limiters->setup_lock);
    pthread_mutex_unlock(&limiters->setup_lock);

    if (!cgroup_session_remove(&limiters->cgroups, id, CLEAR_PATIENCE_MS))
        log_warning(id, "a process will not end, so its cgroup is left in place");
    if (limiters->has_quotas)
        quota_lift(limiters->workspaces_fd, id);
}
