/* Changes the limits of a running session. One that is lowered is first held against what is in
 * use at that moment, so that the change itself kills nothing. */

#include "sessions/sandbox/limits/internal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "sessions/sandbox/limits/quota.h"

enum {
    SET_UP_POLL_MS = 5
};

struct limiter_change {
    struct limiter *limiter;
    struct limits before;
    struct limits after;
    struct timer *start; /* NULL once a worker has it */
    int init;
    bool is_made;
    struct error err;
    void (*done)(const struct error *err, void *context); /* NULL once cancelled */
    void *context;
};

static bool holds(const char *name, int64_t limit, int64_t used, struct error *err)
{
    return used <= limit ||
           error_set(err, ERROR_CONFLICT,
                     "\"%s\" cannot be lowered to %" PRId64 " while %" PRId64 " are in use", name,
                     limit, used);
}

static int64_t whole_mib(int64_t bytes)
{
    return (bytes + (int64_t)MIB - 1) / (int64_t)MIB;
}

static int64_t memory_in_use(const struct limiter_change *change)
{
    const struct limiter *limiter = change->limiter;
    int64_t bytes;

    if (!cgroup_session_read(&limiter->host->cgroups, limiter->id.text, FIGURE_MEMORY_BYTES,
                             &bytes))
        bytes = proc_scan_memory(change->init, 0).bytes;
    return whole_mib(bytes);
}

static int64_t disk_in_use(const struct limiter_change *change)
{
    struct proc_scan_files files;

    return whole_mib(disk_watch_measure(change->limiter, change->init, INT64_MAX, &files));
}

static bool check_use(const struct limiter_change *change, struct error *err)
{
    const struct limits *before = &change->before;
    const struct limits *after = &change->after;

    return limiter_guest_can_follow(change->limiter, before, after, err) &&
           (after->disk_mb >= before->disk_mb ||
            holds("disk_mb", after->disk_mb, disk_in_use(change), err)) &&
           (after->pids >= before->pids || change->limiter->has_guest ||
            holds("pids", after->pids, proc_scan_load(change->init).tasks, err)) &&
           (after->memory_mb >= before->memory_mb ||
            holds("memory_mb", after->memory_mb, memory_in_use(change), err));
}

static bool impose(const struct limiter *limiter, const struct limits *limits, struct error *err)
{
    const struct host_limits *host = limiter->host;
    struct limits held = limiter_on_host(limiter, limits);

    return cgroup_session_change(&host->cgroups, limiter->id.text, &held, err) &&
           (!limiter->has_quota ||
            quota_impose(host->workspaces_fd, limiter->id.text, limits->disk_mb * (int64_t)MIB,
                         &(uint32_t){0}, err));
}

static void make(void *context)
{
    struct limiter_change *change = context;
    struct limiter *limiter = change->limiter;

    if (!check_use(change, &change->err))
        return;
    pthread_mutex_lock(&limiter->host->setup_lock);
    change->is_made = limiter->is_closed || impose(limiter, &change->after, &change->err);
    if (!change->is_made)
        impose(limiter, &change->before, &(struct error){0});
    pthread_mutex_unlock(&limiter->host->setup_lock);
}

static void adopt(struct limiter *limiter, const struct limits *limits)
{
    struct disk_state *disk = &limiter->disk;
    int64_t disk_bytes = limits->disk_mb * (int64_t)MIB;

    if (limits->disk_mb < limiter->limits.disk_mb)
        disk->allowance_bytes = disk_bytes;
    else
        disk->allowance_bytes = MAX(disk->allowance_bytes, disk_bytes);
    if (limits->cpus != limiter->limits.cpus) {
        limiter->watchdog.cpu_debt_us = 0;
        limiter->watchdog.shim_is_capped = false;
    }
    limiter->limits = *limits;
    limiter_touch(limiter);
}

static void change_free(struct limiter_change *change)
{
    timer_free(change->start);
    fd_close(&change->init);
    limiter_release(change->limiter);
    free(change);
}

static void conclude(void *context)
{
    struct limiter_change *change = context;

    if (change->is_made && !change->limiter->is_closed)
        adopt(change->limiter, &change->after);
    if (change->done)
        change->done(change->is_made ? NULL : &change->err, change->context);
    change_free(change);
}

static void start(void *context)
{
    struct limiter_change *change = context;
    struct limiter *limiter = change->limiter;
    bool walks = change->after.disk_mb < change->before.disk_mb;

    if (!limiter->is_ready) {
        timer_start(change->start, SET_UP_POLL_MS);
        return;
    }
    timer_free(TAKE(change->start));
    change->init = limiter_open_init(limiter);
    workers_run(walks ? limiter->host->walks : limiter->host->setup, make, conclude, change);
}

struct limiter_change *limiter_change_start(struct limiter *limiter, const struct limits *limits,
                                            void (*done)(const struct error *err, void *context),
                                            void *context)
{
    struct limiter_change *change = alloc_zeroed(sizeof(*change));

    *change = (struct limiter_change){.limiter = limiter_retain(limiter),
                                      .before = limiter->limits,
                                      .after = *limits,
                                      .start = timer_new(limiter->host->loop, start, change),
                                      .init = -1,
                                      .done = done,
                                      .context = context};
    timer_start(change->start, 0);
    return change;
}

void limiter_change_cancel(struct limiter_change *change)
{
    if (change && change->start)
        change_free(change);
    else if (change)
        change->done = NULL;
}
