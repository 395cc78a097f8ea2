/* Measures workspaces, and kills the processes of a session that writes past its limit or into the
 * host's reserve. The files stay, and so that they can be deleted, only growth is ever punished. */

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
#include "sessions/workspace/disk_walk.h"

enum {
    SLACK_BYTES = 1 << 20, /* what a kernel may write as it starts */
    HIDDEN_SLACK_BYTES = 16 << 20,
    REST_MS = 200,
    REST_PER_WALK = 20, /* times the CPU that the last walk took */
    SETTLE_US = 50 * 1000,

    /* Each kill comes a little late, so a session could otherwise creep upwards for ever. */
    MAX_STRIKES = 5,
};

struct survey {
    struct limiter *limiter;
    int init;
    bool follows_kill;
    int64_t enough_bytes;

    int64_t used_bytes;
    struct proc_scan_files files;
    int64_t free_bytes;
    int64_t cost_ms;
};

static void measure(struct survey *survey)
{
    struct limiter *limiter = survey->limiter;
    const struct limiters *host = limiter->host;

    if (limiter->has_quota) {
        survey->used_bytes = quota_used_bytes(host->workspaces_fd, limiter->project);
        return;
    }
    survey->files = proc_scan_files(survey->init, host->device);
    survey->used_bytes =
        survey->files.unlinked_bytes +
        disk_walk(AT_FDCWD, limiter->workspace, survey->enough_bytes, &limiter->is_freed);
}

static int64_t thread_cpu_ms(void)
{
    struct timespec used;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

static void take_survey(void *context)
{
    struct survey *survey = context;

    if (survey->follows_kill)
        usleep(SETTLE_US);

    int64_t start_ms = thread_cpu_ms();
    measure(survey);
    survey->cost_ms = thread_cpu_ms() - start_ms;

    /* A directory that was moved may have been counted twice. */
    if (survey->used_bytes > survey->enough_bytes)
        measure(survey);
    survey->free_bytes = limiters_free_bytes(survey->limiter->host);
}

static bool eats_reserve(const struct limiter *limiter, const struct survey *survey)
{
    const struct disk_state *disk = &limiter->disk;
    int64_t reserve_bytes = limiter->host->reserve_bytes;

    /* What the first walk finds may have been there for long. */
    if (survey->free_bytes >= reserve_bytes || !disk->was_walked)
        return false;
    if (survey->used_bytes > disk->calm_bytes + SLACK_BYTES)
        return true;

    /* A nameless file may be held in ways that cannot be measured, so at the last, suspects go. */
    return survey->free_bytes < reserve_bytes / 2 &&
           disk->free_bytes - survey->free_bytes > SLACK_BYTES &&
           (survey->files.is_partial ||
            survey->files.written_bytes > disk->calm_written_bytes + HIDDEN_SLACK_BYTES);
}

static struct survey *survey_new(struct limiter *limiter, bool follows_kill)
{
    struct survey *survey = alloc_zeroed(sizeof(*survey));
    bool is_exempt = follows_kill || limiter->has_quota || limiter->disk.is_inherited;

    *survey = (struct survey){
        .limiter = limiter_retain(limiter),
        .init = fcntl(limiter->init, F_DUPFD_CLOEXEC, 0),
        .follows_kill = follows_kill,
        .enough_bytes = is_exempt ? INT64_MAX : limiter->disk.allowance_bytes + SLACK_BYTES,
    };
    limiter->disk.is_stale = false;
    limiter->disk.is_walking = true;
    return survey;
}

static void conclude_survey(void *context);

static void start_survey(void *context)
{
    struct survey *survey = context;

    workers_run(survey->limiter->host->walks, take_survey, conclude_survey, survey);
}

static void kill_all(void *context)
{
    const struct survey *survey = context;

    proc_scan_kill_all(survey->init);
}

static void punish(struct limiter *limiter, bool for_reserve)
{
    const char *why = for_reserve ? "it kept writing into the reserve (disk_reserve_mb)"
                                  : "it kept writing past its disk limit (disk_mb)";

    if (++limiter->disk.strikes >= MAX_STRIKES)
        limiter->handlers->on_repeated_excess(why, limiter->context);
    log_info(limiter->id.text, "killing its processes: %" PRId64 " MiB of disk are in use",
             limiter->usage.disk_bytes / (int64_t)MIB);
    evidence_add(&limiter->disk_kills, (int64_t)limiter->handlers->count_kernels(limiter->context));
    limiter->disk.killed_for_reserve = for_reserve;

    /* With the quick work, so that it does not wait behind other sessions' walks. */
    struct survey *survey = survey_new(limiter, true);
    workers_run(limiter->host->pulses, kill_all, start_survey, survey);
}

static void accept_usage(struct limiter *limiter, const struct survey *survey)
{
    struct disk_state *disk = &limiter->disk;
    int64_t limit_bytes = limiter->limits.disk_mb * (int64_t)MIB;
    int64_t used_bytes = survey->used_bytes;
    bool reserve_is_whole = survey->free_bytes >= limiter->host->reserve_bytes;

    if (survey->follows_kill || disk->is_inherited || used_bytes < disk->allowance_bytes)
        disk->allowance_bytes = MAX(limit_bytes, used_bytes);
    if (survey->follows_kill || !disk->was_walked || reserve_is_whole ||
        used_bytes < disk->calm_bytes) {
        disk->calm_bytes = used_bytes;
        disk->calm_written_bytes = survey->files.written_bytes;
    }
    if (reserve_is_whole && used_bytes <= limit_bytes)
        disk->strikes = 0;
}

static void judge(struct limiter *limiter, const struct survey *survey)
{
    struct disk_state *disk = &limiter->disk;

    disk->is_walking = false;
    disk->walked_at_ms = clock_now_ms();
    disk->walk_cost_ms = survey->cost_ms;
    limiter->usage.disk_bytes = survey->used_bytes;
    if (survey->used_bytes > survey->enough_bytes)
        punish(limiter, false);
    else if (!survey->follows_kill && eats_reserve(limiter, survey))
        punish(limiter, true);
    else
        accept_usage(limiter, survey);
    disk->free_bytes = survey->free_bytes;
    disk->was_walked = true;
    disk->is_inherited = false;
}

static void conclude_survey(void *context)
{
    struct survey *survey = context;

    if (!survey->limiter->is_freed)
        judge(survey->limiter, survey);
    fd_close(&survey->init);
    limiter_release(survey->limiter);
    free(survey);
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
        start_survey(survey_new(limiter, false));
}
