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

bool budget_options_read(struct budget_options *options, const json_t *config, struct error *err)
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
    *options = (struct budget_options){.without_cgroups = !use_cgroups,
                                       .cgroup_parent = parent,
                                       .has_reserve = reserve_mb >= 0,
                                       .reserve_mb = reserve_mb};
    return true;
}

struct enforcement budgets_enforcement(const struct budgets *budgets, enum resource resource)
{
    if (resource == RESOURCE_DISK && budgets->has_quotas)
        return (struct enforcement){FIRMNESS_HARD, "a project quota", NULL};
    if (resource == RESOURCE_DISK)
        return (struct enforcement){FIRMNESS_SOFT, "a file-size limit and a watchdog",
                                    budgets->quota_obstacle.message};

    const struct cgroup_tree *tree = budgets->cgroups.of[controller_of[resource]];
    const char *obstacle = budgets->cgroups.obstacles[controller_of[resource]].message;

    if (tree)
        return (struct enforcement){FIRMNESS_HARD, tree->is_v2 ? "cgroup v2" : "cgroup v1", NULL};
    if (resource != RESOURCE_PIDS)
        return (struct enforcement){FIRMNESS_SOFT, "a watchdog", obstacle};
    if (budgets->has_process_rlimit)
        return (struct enforcement){FIRMNESS_HARD, "an rlimit", obstacle};
    return (struct enforcement){FIRMNESS_NONE, "nothing", obstacle};
}

static void announce(const struct budgets *budgets, bool accepts_soft)
{
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        struct enforcement how = budgets_enforcement(budgets, resource);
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

int64_t budgets_free_bytes(const struct budgets *budgets)
{
    struct statvfs disk;

    /* Some file systems report no size at all. */
    if (fstatvfs(budgets->workspaces_fd, &disk) < 0 || disk.f_blocks == 0)
        return INT64_MAX;
    return (int64_t)(disk.f_bavail * disk.f_frsize);
}

int64_t budgets_reserve_bytes(const struct budgets *budgets)
{
    return budgets->reserve_bytes;
}

bool budgets_have_room(const struct budgets *budgets, struct error *err)
{
    return budgets_free_bytes(budgets) >= budgets->reserve_bytes ||
           error_set(err, ERROR_UNAVAILABLE,
                     "the state directory has less than %" PRId64 " MiB free (disk_reserve_mb)",
                     budgets->reserve_bytes / (int64_t)MIB);
}

static int64_t choose_reserve(int fd, const struct budget_options *options)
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
static void open_cgroups(struct budgets *budgets, const char *state_path, const struct stat *info,
                         const char *parent)
{
    AUTO_FREE char *identity = alloc_format("%ju %s", (uintmax_t)info->st_ino, state_path);
    AUTO_FREE char *name = alloc_format("%016" PRIx64, hash_bytes(bytes_of(identity)));

    cgroups_open(&budgets->cgroups, name, parent);
}

static void sweep(void *context)
{
    cgroups_sweep(context);
}

struct budgets *budgets_new(struct event_base *loop, const struct state_dir *state,
                            const struct budget_options *options, struct error *err)
{
    struct budgets *budgets = alloc_zeroed(sizeof(*budgets));
    struct stat info = {0};

    budgets->loop = loop;
    TAILQ_INIT(&budgets->all);
    pthread_mutex_init(&budgets->setup_lock, NULL);
    budgets->next_round = timer_new(loop, pulse_start_round, budgets);
    budgets->is_dozing = true;
    budgets->setup = workers_new(loop, 1, err);
    budgets->pulses = workers_new(loop, 1, err);
    budgets->walks = workers_new(loop, WALK_THREADS, err);
    if (!budgets->setup || !budgets->pulses || !budgets->walks) {
        budgets_free(budgets);
        return NULL;
    }

    fstat(state->workspaces_fd, &info);
    budgets->workspaces_fd = state->workspaces_fd;
    budgets->device = info.st_dev;
    budgets->reserve_bytes = choose_reserve(state->workspaces_fd, options);
    budgets->has_quotas = quota_is_available(state->workspaces_fd, &budgets->quota_obstacle);
    budgets->has_process_rlimit = process_rlimit_is_per_session();
    for (size_t i = 0; i < CGROUP_CONTROLLERS; i++)
        error_set(&budgets->cgroups.obstacles[i], ERROR_FORBIDDEN, "the config turns cgroups off");
    if (!options->without_cgroups)
        open_cgroups(budgets, state->path, &info, options->cgroup_parent);
    if (budgets->cgroups.count > 0)
        workers_run(budgets->walks, sweep, NULL, &budgets->cgroups);
    announce(budgets, options->accepts_soft);
    return budgets;
}

void budgets_free(struct budgets *budgets)
{
    if (!budgets)
        return;
    workers_free(budgets->setup);
    workers_free(budgets->pulses);
    workers_free(budgets->walks);
    timer_free(budgets->next_round);
    cgroups_sweep(&budgets->cgroups);
    cgroups_close(&budgets->cgroups);
    pthread_mutex_destroy(&budgets->setup_lock);
    free(budgets);
}

void budgets_list_cgroups(const struct budgets *budgets, struct string_list *names)
{
    cgroups_list(&budgets->cgroups, names);
}

void budgets_clear_session(struct budgets *budgets, const char *id)
{
    /* Set-up that has begun must finish first. Any other will see that its budget is freed. */
    pthread_mutex_lock(&budgets->setup_lock);
    pthread_mutex_unlock(&budgets->setup_lock);

    if (!cgroup_session_remove(&budgets->cgroups, id, CLEAR_PATIENCE_MS))
        log_warning(id, "a process will not end, so its cgroup is left in place");
    if (budgets->has_quotas)
        quota_lift(budgets->workspaces_fd, id);
}
