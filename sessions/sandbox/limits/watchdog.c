/* Looks at sessions' CPU, memory and processes, a round at a time, and stands in for the cgroups
 * that the host lacks. A session that uses no CPU cannot have changed, so that is all that is read
 * of an idle one. */

#include "sessions/sandbox/limits/internal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/log.h"

#define MIN_SHIM_CPUS 0.25

enum {
    IDLE_ROUND_MS = 1000,
    IDLE_MS_PER_SESSION = 20, /* so all the idle ones together cost 50 looks a second */
    ACTIVE_MS = 1000,
    MAX_ROUND = 128, /* each look holds two descriptors */
    NOTICEABLE_CPU_US = 20000,
    BUSY_SHIM_CPU_US = 30000,
    BURST_MS = 1000,                   /* of its quota, that a session may use at once */
    LONGEST_STOP_MS = 1000,            /* a signal waits for that long */
    NOTICEABLE_UPLOAD_BYTES = 4 * MIB, /* the jail's own root is less, and is not charged either */
};

struct look {
    struct limiter *limiter;
    unsigned jail;
    int64_t memory_bytes; /* these two are its limits */
    double cpus;
    int init;
    int shim; /* -1 once it is capped */
    pid_t shim_pid;
    bool is_thorough;
    int64_t noticeable_cpu_us; /* a reading that makes any look thorough */
    bool should_stop;
    struct proc_scan_stopped stopped;

    int64_t at_ms;
    struct proc_scan_load load;
    struct proc_scan_memory memory;
    int64_t oom_kills;
    int64_t refused_forks;
    bool capped_shim;
};

struct round {
    struct host_limits *host;
    int64_t free_bytes;
    size_t count;
    struct look looks[MAX_ROUND];
};

/* Moving a process stalls every fork on the host for a moment, so it is left until needed. */
static void cap_busy_shim(struct look *look)
{
    const struct limiter *limiter = look->limiter;
    struct error err;

    if (look->shim < 0 || proc_scan_load_of(look->shim).cpu_us < BUSY_SHIM_CPU_US)
        return;
    look->capped_shim = true;
    if (!cgroup_session_cap_shim(&limiter->host->cgroups, limiter->id.text, look->shim_pid,
                                 MAX(look->cpus / 2, MIN_SHIM_CPUS), &err) &&
        !limiter->is_closed)
        log_warning(limiter->id.text, "limit the shim's CPU: %s", err.message);
}

/* Linux charges a file in memory to its writer's cgroup, which for an upload is the gateway's. */
static void count_uploads(struct look *look)
{
    const struct limiter *limiter = look->limiter;
    int64_t before = proc_scan_scratch_bytes(look->init);
    int64_t bytes;

    if (before < NOTICEABLE_UPLOAD_BYTES ||
        !cgroup_session_read(&limiter->host->cgroups, limiter->id.text, FIGURE_ANONYMOUS_BYTES,
                             &bytes))
        return;

    /* A file may have given way to a process's memory meanwhile, or the reverse. */
    int64_t after = proc_scan_scratch_bytes(look->init);
    bytes += MIN(before, after);
    if (bytes - look->memory.bytes < NOTICEABLE_UPLOAD_BYTES)
        return;
    look->memory.bytes = bytes;
    if (bytes > look->memory_bytes)
        look->memory.largest = proc_scan_memory(look->init, INT64_MAX).largest;
}

static void take_look(struct look *look)
{
    const struct cgroups *cgroups = &look->limiter->host->cgroups;
    const char *id = look->limiter->id.text;
    struct pause_state *pause = &look->limiter->pause;

    if (pause->is_paused) {
        proc_scan_move(&look->stopped, &pause->stopped);
        if (look->is_thorough)
            proc_scan_stop(look->init, &pause->stopped);
    } else if (look->should_stop) {
        proc_scan_stop(look->init, &look->stopped);
    } else {
        proc_scan_continue(look->init, &look->stopped);
    }

    look->at_ms = clock_now_ms();
    if (!cgroups->of[CGROUP_CPUACCT])
        look->load = proc_scan_load(look->init);
    cgroup_session_read(cgroups, id, FIGURE_CPU_US, &look->load.cpu_us);
    look->is_thorough |= look->load.cpu_us >= look->noticeable_cpu_us;
    if (!look->is_thorough)
        return;
    if (cgroups->of[CGROUP_CPUACCT] && !cgroups->of[CGROUP_PIDS])
        look->load.tasks = proc_scan_load(look->init).tasks;
    if (!cgroups->of[CGROUP_MEMORY])
        look->memory = proc_scan_memory(look->init, look->memory_bytes);
    if (cgroup_session_read(cgroups, id, FIGURE_MEMORY_BYTES, &look->memory.bytes))
        count_uploads(look);
    cgroup_session_read(cgroups, id, FIGURE_OOM_KILLS, &look->oom_kills);
    cgroup_session_read(cgroups, id, FIGURE_TASKS, &look->load.tasks);
    cgroup_session_read(cgroups, id, FIGURE_REFUSED_FORKS, &look->refused_forks);
    cap_busy_shim(look);
}

static void take_round(void *context)
{
    struct round *round = context;

    round->free_bytes = host_limits_free_bytes(round->host);
    for (size_t i = 0; i < round->count; i++)
        take_look(&round->looks[i]);
}

static void notice_work(struct limiter *limiter, int64_t now_ms)
{
    limiter->watchdog.was_touched = false;
    limiter->watchdog.unnoticed_cpu_us = 0;
    limiter->watchdog.active_until_ms = now_ms + ACTIVE_MS;
}

/* An idle kernel's timers add up too. They earn one thorough look, not a second of them. */
static void notice_cpu(struct limiter *limiter, int64_t used_us, int64_t now_ms)
{
    struct watchdog_state *watchdog = &limiter->watchdog;

    watchdog->unnoticed_cpu_us += used_us;
    if (watchdog->unnoticed_cpu_us < NOTICEABLE_CPU_US)
        return;
    watchdog->unnoticed_cpu_us = 0;
    limiter->disk.is_stale = true;
    if (used_us >= NOTICEABLE_CPU_US || now_ms < watchdog->active_until_ms)
        notice_work(limiter, now_ms);
}

static void charge_cpu(struct limiter *limiter, const struct look *look)
{
    struct watchdog_state *watchdog = &limiter->watchdog;
    double us_per_ms = limiter->limits.cpus * 1000;

    /* A scan falls when a jail is replaced, or when nobody waits for a process. */
    int64_t used_us = MAX(look->load.cpu_us - watchdog->cpu_reading_us, 0);
    int64_t earned_us = (int64_t)(us_per_ms * (double)(look->at_ms - watchdog->taken_at_ms));

    watchdog->cpu_reading_us = look->load.cpu_us;
    watchdog->taken_at_ms = look->at_ms;
    limiter->usage.cpu_us += used_us;
    if (!limiter->host->cgroups.of[CGROUP_CPU]) {
        int64_t burst_us = (int64_t)(us_per_ms * BURST_MS);
        int64_t debt_us = watchdog->cpu_debt_us + used_us - earned_us;

        watchdog->cpu_debt_us = MAX(MIN(debt_us, 2 * burst_us), -burst_us);
    }

    notice_cpu(limiter, used_us, look->at_ms);
    limiter->disk.is_stale |= look->at_ms < watchdog->active_until_ms || limiter->cannot_see;
}

static void charge_memory(struct limiter *limiter, const struct look *look)
{
    /* The figure is exact only above the limit as it was, which may since have been lowered. */
    int64_t limit_bytes = MAX(limiter_on_host(limiter, &limiter->limits).memory_mb * (int64_t)MIB,
                              look->memory_bytes);

    limiter->usage.memory_bytes = look->memory.bytes;
    evidence_follow(&limiter->memory_kills, look->oom_kills);
    if (look->memory.bytes > limit_bytes && look->memory.largest > 0 &&
        proc_scan_signal(look->init, look->memory.largest, SIGKILL)) {
        evidence_add(&limiter->memory_kills, 1);
        log_info(limiter->id.text, "killed its largest process: %" PRId64 " MiB are in use",
                 look->memory.bytes / (int64_t)MIB);
    }
}

static void charge_tasks(struct limiter *limiter, const struct look *look)
{
    limiter->usage.tasks = look->load.tasks;
    evidence_follow(&limiter->refused_forks, look->refused_forks);

    /* Nothing counts the forks that an rlimit refuses. */
    if (!limiter->host->cgroups.of[CGROUP_PIDS] &&
        look->load.tasks >= limiter_on_host(limiter, &limiter->limits).pids)
        evidence_add(&limiter->refused_forks, 1);
}

static void conclude_look(struct look *look, int64_t free_bytes)
{
    struct limiter *limiter = look->limiter;

    limiter->watchdog.stopped = look->stopped;
    if (!limiter->is_closed && look->jail == limiter->jails) {
        limiter->watchdog.shim_is_capped |= look->capped_shim && look->cpus == limiter->limits.cpus;
        charge_cpu(limiter, look);
        if (look->is_thorough) {
            charge_memory(limiter, look);
            charge_tasks(limiter, look);
        }
        disk_watch_review(limiter, free_bytes);
    }
    fd_close(&look->init);
    fd_close(&look->shim);
    limiter_release(limiter);
}

static bool is_at_work(const struct limiter *limiter, int64_t now_ms)
{
    const struct watchdog_state *watchdog = &limiter->watchdog;

    return watchdog->was_touched || now_ms < watchdog->active_until_ms || limiter->disk.is_stale ||
           watchdog->stopped.count > 0 || watchdog->cpu_debt_us > 0;
}

static void schedule_round(struct host_limits *host, bool is_behind)
{
    int64_t now_ms = clock_now_ms();
    struct limiter *limiter;

    host->is_idle = !is_behind;
    TAILQ_FOREACH (limiter, &host->all, entry)
        host->is_idle &= !is_at_work(limiter, now_ms);
    if (host->count > 0)
        timer_start(host->next_round, host->is_idle ? IDLE_ROUND_MS : WATCHDOG_MS);
}

static void conclude_round(void *context)
{
    struct round *round = context;

    for (size_t i = 0; i < round->count; i++)
        conclude_look(&round->looks[i], round->free_bytes);
    schedule_round(round->host, round->count == MAX_ROUND);
    free(round);
}

static int copy_fd(int fd)
{
    return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static struct look plan_look(struct limiter *limiter, int64_t now_ms)
{
    struct watchdog_state *watchdog = &limiter->watchdog;

    if (watchdog->was_touched)
        notice_work(limiter, now_ms);
    if (watchdog->stopped.count == 0)
        watchdog->stopped_at_ms = now_ms;

    bool is_thorough = is_at_work(limiter, now_ms);
    bool may_cap =
        is_thorough && !watchdog->shim_is_capped && limiter->host->cgroups.of[CGROUP_CPU];
    struct look look = {
        .limiter = limiter_retain(limiter),
        .jail = limiter->jails,
        .memory_bytes = limiter_on_host(limiter, &limiter->limits).memory_mb * (int64_t)MIB,
        .cpus = limiter->limits.cpus,
        .init = copy_fd(limiter->init),
        .shim = may_cap ? copy_fd(limiter->shim) : -1,
        .shim_pid = limiter->shim_pid,
        .is_thorough = is_thorough,
        .noticeable_cpu_us =
            watchdog->cpu_reading_us + NOTICEABLE_CPU_US - watchdog->unnoticed_cpu_us,
        .should_stop =
            watchdog->cpu_debt_us > 0 && now_ms - watchdog->stopped_at_ms < LONGEST_STOP_MS,
        .stopped = watchdog->stopped,
    };

    watchdog->stopped = (struct proc_scan_stopped){0};
    return look;
}

void watchdog_start_round(void *host_limits)
{
    struct host_limits *host = host_limits;
    struct round *round = alloc_zeroed(sizeof(*round));
    int64_t now_ms = clock_now_ms();
    int64_t idle_ms = MAX(IDLE_ROUND_MS / 2, (int64_t)host->count * IDLE_MS_PER_SESSION);
    struct limiter *limiter;

    round->host = host;
    host->is_idle = false;
    TAILQ_FOREACH (limiter, &host->all, entry) {
        if (round->count < MAX_ROUND && limiter->is_ready &&
            (is_at_work(limiter, now_ms) || now_ms - limiter->watchdog.taken_at_ms >= idle_ms))
            round->looks[round->count++] = plan_look(limiter, now_ms);
    }

    /* Those that did not fit come first next time. */
    for (size_t i = 0; i < round->count; i++) {
        TAILQ_REMOVE(&host->all, round->looks[i].limiter, entry);
        TAILQ_INSERT_TAIL(&host->all, round->looks[i].limiter, entry);
    }
    workers_run(host->quick, take_round, conclude_round, round);
}
