#include "sessions/sandbox/limits/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>

#include "host/child.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/log.h"
#include "sessions/sandbox/limits/quota.h"

enum {
    OPEN_FILES = 16384,
};

struct limiter *limiter_retain(struct limiter *limiter)
{
    limiter->references++;
    return limiter;
}

void limiter_release(struct limiter *limiter)
{
    if (--limiter->references > 0)
        return;
    fd_close(&limiter->init);
    fd_close(&limiter->shim);
    free(limiter->watchdog.stopped.pids);
    free(limiter->pause.stopped.pids);
    free(limiter->workspace);
    string_list_clear(&limiter->views);
    free(limiter);
}

static bool impose_quota(struct limiter *limiter, struct error *err)
{
    bool is_imposed = quota_impose(limiter->host->workspaces_fd, limiter->id.text,
                                   limiter->limits.disk_mb * (int64_t)MIB, &limiter->project, err);

    for (size_t i = 0; is_imposed && i < limiter->views.count; i++)
        is_imposed = quota_extend(limiter->views.items[i], limiter->project, err);
    return is_imposed;
}

static bool impose(struct limiter *limiter, struct error *err)
{
    const struct host_limits *host = limiter->host;
    struct limits held = limiter_on_host(limiter, &limiter->limits);

    return cgroup_session_create(&host->cgroups, limiter->id.text, &held, err) &&
           (!limiter->has_quota || impose_quota(limiter, err));
}

static void set_up(void *context)
{
    struct limiter *limiter = context;

    pthread_mutex_lock(&limiter->host->setup_lock);
    limiter->setup_failed = limiter->is_closed || !impose(limiter, &limiter->setup_error);
    pthread_mutex_unlock(&limiter->host->setup_lock);
}

static void on_set_up(void *context)
{
    struct limiter *limiter = context;

    limiter->is_ready = true;
    if (limiter->waiter)
        timer_start(TAKE(limiter->waiter), 0);
    limiter_release(limiter);
}

void limiter_plan_jail(const struct limiter *limiter, const struct profile *profile,
                       struct jail_plan *jail)
{
    const struct host_limits *host = limiter->host;
    const struct limits *limits = &limiter->limits;
    bool counts_processes = !host->cgroups.of[CGROUP_PIDS] && host->has_process_rlimit;

    jail->tmp_bytes = limits->memory_mb * (int64_t)MIB / 2;
    jail->limits = (struct jail_limits){
        .file_bytes = limiter->has_quota ? 0 : limits->disk_mb * (int64_t)MIB,
        .processes = counts_processes ? limiter_on_host(limiter, limits).pids + SHIM_THREADS : 0,
        .guest_processes = limiter->has_guest ? limits->pids : 0,
        .most_file_bytes = limiter->ceilings.disk_mb * (int64_t)MIB,
        .most_processes = limiter->ceilings.pids + SHIM_THREADS,
        .open_files = OPEN_FILES,
        .forbid_fallocate = !limiter->has_quota,
        .drops_setuid = profile->drops_setuid,
        .allow_fork = profile->allows_fork && !limiter->has_guest,
        .memory_bytes = limits->memory_mb * (int64_t)MIB,
        .cpus = limits->cpus,
    };
}

static void renew_jail(void *context)
{
    struct limiter *limiter = context;

    limiter->handlers->on_jail_full(
        "too little memory was left for it to start (memory_mb), so the jail was "
        "made anew, with /tmp and /dev/shm empty",
        limiter->context);
}

struct limiter *limiter_new(struct host_limits *host_limits, const struct part_context *part,
                            struct jail_plan *jail, const struct limiter_handlers *handlers,
                            void *context)
{
    struct limiter *limiter = alloc_zeroed(sizeof(*limiter));
    bool has_volumes = false;

    limiter->host = host_limits;
    limiter->id = part->record->id;
    limiter->limits = *part->limits;
    limiter->ceilings = part->profile->ceilings;
    limiter->workspace = record_workspace_path(part->record, part->state);
    for (size_t i = 0; i < jail->mounts.count; i++) {
        has_volumes |= jail->mounts.items[i].kind == JAIL_MOUNT_VOLUME;
        if (jail->mounts.items[i].kind == JAIL_MOUNT_VIEW ||
            jail->mounts.items[i].kind == JAIL_MOUNT_VOLUME)
            string_list_add(&limiter->views, jail->mounts.items[i].host);
    }
    /* A quota covers only what is made after it, and a named workspace may be older and shared. */
    limiter->has_quota = host_limits->has_quotas && !part->record->workspace && !has_volumes;
    limiter->disk.is_adopted = has_volumes;
    limiter->is_emulated = jail->guest.is_emulated;
    limiter->has_guest = jail->guest.kind != ISOLATION_JAIL;
    limiter->references = 1;
    limiter->handlers = handlers;
    limiter->context = context;
    limiter->init = limiter->shim = -1;
    limiter->disk.allowance_bytes = limiter->limits.disk_mb * (int64_t)MIB;
    limiter->renewal = timer_new(host_limits->loop, renew_jail, limiter);
    TAILQ_INSERT_TAIL(&host_limits->all, limiter, entry);
    host_limits->count++;
    limiter_plan_jail(limiter, part->profile, jail);

    limiter->is_ready = host_limits->cgroups.count == 0 && !limiter->has_quota;
    if (!limiter->is_ready)
        workers_run(host_limits->setup, set_up, on_set_up, limiter_retain(limiter));
    return limiter;
}

void limiter_close(struct limiter *limiter)
{
    limiter->is_closed = true;
    limiter->waiter = NULL;
    timer_free(TAKE(limiter->renewal));
    TAILQ_REMOVE(&limiter->host->all, limiter, entry);
    limiter->host->count--;
}

void limiter_free(struct limiter *limiter)
{
    if (limiter)
        limiter_release(limiter);
}

bool limiter_is_ready(struct limiter *limiter, struct timer *waiter)
{
    limiter->waiter = limiter->is_ready ? NULL : waiter;
    return limiter->is_ready;
}

bool limiter_open_cgroups(struct limiter *limiter, struct rights *rights, struct error *err)
{
    if (limiter->setup_failed) {
        *err = limiter->setup_error;
        return false;
    }
    return cgroup_session_open_entrances(&limiter->host->cgroups, limiter->id.text, rights, err);
}

/* There is nothing to see in an init that has ended, or that is ending and has lost its root. */
static bool is_hidden(int init, int init_pidfd)
{
    return !proc_scan_is_possible(init) && errno != ENOENT && !child_await(init_pidfd, 0);
}

void limiter_follow(struct limiter *limiter, int shim_pidfd, int init_pidfd)
{
    pid_t init_pid;

    fd_close(&limiter->init);
    fd_close(&limiter->shim);
    limiter->init = proc_scan_open(init_pidfd, &init_pid);
    limiter->shim = proc_scan_open(shim_pidfd, &limiter->shim_pid);
    limiter->jails++;
    limiter->watchdog.shim_is_capped = false;
    limiter->cannot_see = is_hidden(limiter->init, init_pidfd);
    if (limiter->cannot_see)
        log_warning(limiter->id.text, "the watchdog cannot see into the jail: as root, cellblock "
                                      "needs CAP_SYS_PTRACE for that");
    limiter_touch(limiter);
}

void limiter_adopt_files(struct limiter *limiter)
{
    limiter->disk.is_adopted = true;
}

bool limiter_holds_all(const struct limiter *limiter)
{
    return proc_scan_shares_cgroups(limiter->init);
}

int limiter_open_init(const struct limiter *limiter)
{
    return fcntl(limiter->init, F_DUPFD_CLOEXEC, 0);
}

bool limiter_finds_mapped_files(int init)
{
    return proc_scan_finds_mapped_files(init);
}

void limiter_touch(struct limiter *limiter)
{
    struct host_limits *host = limiter->host;

    limiter->watchdog.was_touched = true;
    if (host->is_idle) {
        host->is_idle = false;
        timer_start(host->next_round, WATCHDOG_MS);
    }
}

static json_t *mebibytes(int64_t bytes)
{
    return json_integer((bytes + (int64_t)MIB / 2) / (int64_t)MIB);
}

json_t *limiter_usage(const struct limiter *limiter)
{
    const struct usage *usage = &limiter->usage;

    return json_pack("{sf so so sI}", "cpu_s", round((double)usage->cpu_us / 1000) / 1000,
                     "memory_mb", mebibytes(usage->memory_bytes), "disk_mb",
                     mebibytes(usage->disk_bytes), "pids", (json_int_t)usage->tasks);
}

json_t *limiter_disk_mb(const struct limiter *limiter)
{
    return limiter->disk.was_walked ? mebibytes(limiter->usage.disk_bytes) : NULL;
}

json_t *limiter_enforcement(const struct limiter *limiter)
{
    json_t *json = json_object();

    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        enum firmness firmness = host_limits_enforcement(limiter->host, resource).firmness;

        if (firmness == FIRMNESS_SOFT && resource != RESOURCE_DISK && limiter->cannot_see)
            firmness = FIRMNESS_NONE;
        if (resource == RESOURCE_DISK && !limiter->has_quota)
            firmness = FIRMNESS_SOFT;
        json_object_set_new(json, resource_key(resource), json_string(firmness_word(firmness)));
    }
    return json;
}
