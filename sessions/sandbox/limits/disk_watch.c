/* Measures workspaces, and kills the processes of a session that writes past its limit or into the
 * host's reserve. The files stay, and so that they can be deleted, only growth ever leads to a
 * kill. */

#include "sessions/sandbox/limits/internal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/log.h"
#include "sessions/sandbox/limits/quota.h"
#include "sessions/workspace/public.h"

enum {
    SLACK_BYTES = 1 << 20, /* what a kernel may write as it starts */
    HIDDEN_SLACK_BYTES = 16 << 20,
    REST_MS = 200,
    REST_PER_WALK = 20, /* times the CPU that the last walk took */
    SETTLE_US = 50 * 1000,

    /* Each kill comes a little late, so a session could otherwise creep upwards for ever. */
    MAX_KILLS_IN_A_ROW = 5,
};

struct measurement {
    struct limiter *limiter;
    int init;
    bool follows_kill;
    int64_t enough_bytes;

    int64_t used_bytes;
    struct proc_scan_files files;
    int64_t free_bytes;
    int64_t cost_ms;
};

int64_t disk_watch_measure(struct limiter *limiter, int init, int64_t enough_bytes,
                           struct proc_scan_files *files)
{
    const struct host_limits *host = limiter->host;

    if (limiter->has_quota)
        return quota_used_bytes(host->workspaces_fd, limiter->project);
    *files = proc_scan_files(init, host->device);

    int64_t bytes = files->unlinked_bytes +
                    disk_walk(AT_FDCWD, limiter->workspace, enough_bytes, &limiter->is_closed);
    for (size_t i = 0; i < limiter->views.count; i++)
        bytes += disk_walk(AT_FDCWD, limiter->views.items[i], enough_bytes, &limiter->is_closed);
    return bytes;
}

static void measure(struct measurement *measurement)
{
    measurement->used_bytes = disk_watch_measure(measurement->limiter, measurement->init,
                                                 measurement->enough_bytes, &measurement->files);
}

static int64_t thread_cpu_ms(void)
{
    struct timespec used;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

static void take_measurement(void *context)
{
    struct measurement *measurement = context;

    if (measurement->follows_kill)
        usleep(SETTLE_US);

    int64_t start_ms = thread_cpu_ms();
    measure(measurement);
    measurement->cost_ms = thread_cpu_ms() - start_ms;

    /* A directory that was moved may have been counted twice. */
    if (measurement->used_bytes > measurement->enough_bytes)
        measure(measurement);
    measurement->free_bytes = host_limits_free_bytes(measurement->limiter->host);
}

static bool eats_reserve(const struct limiter *limiter, const struct measurement *measurement)
{
    const struct disk_state *disk = &limiter->disk;
    int64_t reserve_bytes = limiter->host->reserve_bytes;

    /* What the first walk finds may have been there for long. */
    if (measurement->free_bytes >= reserve_bytes || !disk->was_walked)
        return false;
    if (measurement->used_bytes > disk->calm_bytes + SLACK_BYTES)
        return true;

    /* A nameless file may be held in ways that cannot be measured, so at the last, suspects go. */
    return measurement->free_bytes < reserve_bytes / 2 &&
           disk->free_bytes - measurement->free_bytes > SLACK_BYTES &&
           (measurement->files.is_partial ||
            measurement->files.written_bytes > disk->calm_written_bytes + HIDDEN_SLACK_BYTES);
}

static struct measurement *measurement_new(struct limiter *limiter, bool follows_kill)
{
    struct measurement *measurement = alloc_zeroed(sizeof(*measurement));
    bool is_exempt = follows_kill || limiter->has_quota || limiter->disk.is_adopted;

    *measurement = (struct measurement){
        .limiter = limiter_retain(limiter),
        .init = fcntl(limiter->init, F_DUPFD_CLOEXEC, 0),
        .follows_kill = follows_kill,
        .enough_bytes = is_exempt ? INT64_MAX : limiter->disk.allowance_bytes + SLACK_BYTES,
    };
    limiter->disk.is_stale = false;
    limiter->disk.is_walking = true;
    return measurement;
}

static void conclude_measurement(void *context);

static void start_measurement(void *context)
{
    struct measurement *measurement = context;

    workers_run(measurement->limiter->host->walks, take_measurement, conclude_measurement,
                measurement);
}

static void kill_all(void *context)
{
    const struct measurement *measurement = context;

    proc_scan_kill_all(measurement->init);
}

static void kill_writers(struct limiter *limiter, bool for_reserve)
{
    const char *why = for_reserve ? "it kept writing into the reserve (disk_reserve_mb)"
                                  : "it kept writing past its disk limit (disk_mb)";

    if (++limiter->disk.kills_in_a_row >= MAX_KILLS_IN_A_ROW)
        limiter->handlers->on_repeated_excess(why, limiter->context);
    log_info(limiter->id.text, "killing its processes: %" PRId64 " MiB of disk are in use",
             limiter->usage.disk_bytes / (int64_t)MIB);
    evidence_add(&limiter->disk_kills,
                 (int64_t)limiter->handlers->count_programs(limiter->context));
    limiter->disk.killed_for_reserve = for_reserve;

    /* With the quick work, so that it does not wait behind other sessions' walks. */
    struct measurement *measurement = measurement_new(limiter, true);
    workers_run(limiter->host->quick, kill_all, start_measurement, measurement);
}

static void accept_usage(struct limiter *limiter, const struct measurement *measurement)
{
    struct disk_state *disk = &limiter->disk;
    int64_t limit_bytes = limiter->limits.disk_mb * (int64_t)MIB;
    int64_t used_bytes = measurement->used_bytes;
    bool reserve_is_whole = measurement->free_bytes >= limiter->host->reserve_bytes;

    if (measurement->follows_kill || disk->is_adopted || used_bytes < disk->allowance_bytes)
        disk->allowance_bytes = MAX(limit_bytes, used_bytes);
    if (measurement->follows_kill || !disk->was_walked || reserve_is_whole ||
        used_bytes < disk->calm_bytes) {
        disk->calm_bytes = used_bytes;
        disk->calm_written_bytes = measurement->files.written_bytes;
    }
    if (reserve_is_whole && used_bytes <= limit_bytes)
        disk->kills_in_a_row = 0;
}

static void act_on(struct limiter *limiter, const struct measurement *measurement)
{
    struct disk_state *disk = &limiter->disk;

    disk->is_walking = false;

    /* The limit was raised meanwhile, and the walk gave up at the old one. */
    if (measurement->used_bytes > measurement->enough_bytes &&
        measurement->enough_bytes < disk->allowance_bytes + SLACK_BYTES) {
        disk->is_stale = true;
        return;
    }
    disk->walked_at_ms = clock_now_ms();
    disk->walk_cost_ms = measurement->cost_ms;
    limiter->usage.disk_bytes = measurement->used_bytes;
    if (measurement->used_bytes > measurement->enough_bytes)
        kill_writers(limiter, false);
    else if (!measurement->follows_kill && eats_reserve(limiter, measurement))
        kill_writers(limiter, true);
    else
        accept_usage(limiter, measurement);
    disk->free_bytes = measurement->free_bytes;
    disk->was_walked = true;
    disk->is_adopted = false;
}

static void conclude_measurement(void *context)
{
    struct measurement *measurement = context;

    if (!measurement->limiter->is_closed)
        act_on(measurement->limiter, measurement);
    fd_close(&measurement->init);
    limiter_release(measurement->limiter);
    free(measurement);
}

void disk_watch_review(struct limiter *limiter, int64_t free_bytes)
{
    const struct disk_state *disk = &limiter->disk;
    int64_t room_bytes = disk->allowance_bytes + SLACK_BYTES - limiter->usage.disk_bytes;

    /* Unless the disk has lost as much as the session had left, there is no hurry. */
    bool may_be_over = disk->free_bytes - free_bytes > room_bytes;
    bool is_urgent = may_be_over || free_bytes < limiter->host->reserve_bytes;
    int64_t rest_ms = is_urgent ? disk->walk_cost_ms : REST_MS + REST_PER_WALK * disk->walk_cost_ms;

    if ((disk->is_stale || may_be_over) && !disk->is_walking &&
        clock_now_ms() - disk->walked_at_ms >= rest_ms)
        start_measurement(measurement_new(limiter, false));
}
