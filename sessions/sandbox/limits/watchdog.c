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
    DOZE_MS = 1000,
    IDLE_MS_PER_SESSION = 20, /* so all the idle ones together cost 50 looks a second */
    ACTIVE_MS = 1000,
    MAX_ROUND = 128, /* each look holds two descriptors */
    NOTICEABLE_CPU_US = 20000,
    BUSY_SHIM_CPU_US = 30000,
    BURST_MS = 1000,        /* of its quota, that a session may use at once */
    LONGEST_STOP_MS = 1000, /* a signal waits for that long */
};

struct look {
    struct budget *budget;
    unsigned jail;
    int init;
    int shim; /* -1 once it is capped */
    pid_t shim_pid;
    bool is_thorough;
    int64_t noticeable_cpu_us; /* a reading that makes any look thorough */
    bool should_stop;
    struct census_stopped stopped;

    int64_t at_ms;
    struct census_load load;
    struct census_memory memory;
    int64_t oom_kills;
    int64_t refused_forks;
    bool capped_shim;
};

struct round {
    struct budgets *host;
    int64_t free_bytes;
    size_t count;
    struct look looks[MAX_ROUND];
};

/* Moving a process stalls every fork on the host for a moment, so it is left until needed. */
static void cap_busy_shim(struct look *look)
{
    const struct budget *budget = look->budget;
    struct error err;

    if (look->shim < 0 || census_load_of(look->shim).cpu_us < BUSY_SHIM_CPU_US)
        return;
    look->capped_shim = true;
    if (!cgroup_session_cap_shim(&budget->host->cgroups, budget->id.text, look->shim_pid,
                                 MAX(budget->limits.cpus / 2, MIN_SHIM_CPUS), &err) &&
        !budget->is_freed)
        log_warning(budget->id.text, "limit the shim's CPU: %s", err.message);
}

static void take_look(struct look *look)
{
    const struct cgroups *cgroups = &look->budget->host->cgroups;
    const char *id = look->budget->id.text;
    struct pause_state *pause = &look->budget->pause;

    if (pause->is_paused) {
        census_move(&look->stopped, &pause->stopped);
        if (look->is_thorough)
            census_stop(look->init, &pause->stopped);
    } else if (look->should_stop) {
        census_stop(look->init, &look->stopped);
    } else {
        census_continue(look->init, &look->stopped);
    }

    look->at_ms = clock_now_ms();
    if (!cgroups->of[CGROUP_CPUACCT])
        look->load = census_load(look->init);
    cgroup_session_read(cgroups, id, FIGURE_CPU_US, &look->load.cpu_us);
    look->is_thorough |= look->load.cpu_us >= look->noticeable_cpu_us;
    if (!look->is_thorough)
        return;
    if (cgroups->of[CGROUP_CPUACCT] && !cgroups->of[CGROUP_PIDS])
        look->load.tasks = census_load(look->init).tasks;
    if (!cgroups->of[CGROUP_MEMORY])
        look->memory = census_memory(look->init, look->budget->limits.memory_mb * (int64_t)MIB);
    cgroup_session_read(cgroups, id, FIGURE_MEMORY_BYTES, &look->memory.bytes);
    cgroup_session_read(cgroups, id, FIGURE_OOM_KILLS, &look->oom_kills);
    cgroup_session_read(cgroups, id, FIGURE_TASKS, &look->load.tasks);
    cgroup_session_read(cgroups, id, FIGURE_REFUSED_FORKS, &look->refused_forks);
    cap_busy_shim(look);
}

static void take_round(void *context)
{
    struct round *round = context;

    round->free_bytes = budgets_free_bytes(round->host);
    for (size_t i = 0; i < round->count; i++)
        take_look(&round->looks[i]);
}

static void notice_work(struct budget *budget, int64_t now_ms)
{
    budget->pulse.was_touched = false;
    budget->pulse.unnoticed_cpu_us = 0;
    budget->pulse.active_until_ms = now_ms + ACTIVE_MS;
}

/* An idle kernel's timers add up too. They earn one thorough look, not a second of them. */
static void notice_cpu(struct budget *budget, int64_t used_us, int64_t now_ms)
{
    struct pulse_state *pulse = &budget->pulse;

    pulse->unnoticed_cpu_us += used_us;
    if (pulse->unnoticed_cpu_us < NOTICEABLE_CPU_US)
        return;
    pulse->unnoticed_cpu_us = 0;
    budget->disk.is_stale = true;
    if (used_us >= NOTICEABLE_CPU_US || now_ms < pulse->active_until_ms)
        notice_work(budget, now_ms);
}

static void charge_cpu(struct budget *budget, const struct look *look)
{
    struct pulse_state *pulse = &budget->pulse;
    double us_per_ms = budget->limits.cpus * 1000;

    /* A census falls when a jail is replaced, or when nobody waits for a process. */
    int64_t used_us = MAX(look->load.cpu_us - pulse->cpu_reading_us, 0);
    int64_t earned_us = (int64_t)(us_per_ms * (double)(look->at_ms - pulse->taken_at_ms));

    pulse->cpu_reading_us = look->load.cpu_us;
    pulse->taken_at_ms = look->at_ms;
    budget->usage.cpu_us += used_us;
    if (!budget->host->cgroups.of[CGROUP_CPU]) {
        int64_t burst_us = (int64_t)(us_per_ms * BURST_MS);
        int64_t debt_us = pulse->cpu_debt_us + used_us - earned_us;

        pulse->cpu_debt_us = MAX(MIN(debt_us, 2 * burst_us), -burst_us);
    }

    notice_cpu(budget, used_us, look->at_ms);
    budget->disk.is_stale |= look->at_ms < pulse->active_until_ms || budget->is_blind;
}

static void charge_memory(struct budget *budget, const struct look *look)
{
    budget->usage.memory_bytes = look->memory.bytes;
    evidence_follow(&budget->memory_kills, look->oom_kills);
    if (look->memory.bytes > budget->limits.memory_mb * (int64_t)MIB && look->memory.largest > 0 &&
        census_signal(look->init, look->memory.largest, SIGKILL)) {
        evidence_add(&budget->memory_kills, 1);
        log_info(budget->id.text, "killed its largest process: %" PRId64 " MiB are in use",
                 look->memory.bytes / (int64_t)MIB);
    }
}

static void charge_tasks(struct budget *budget, const struct look *look)
{
    budget->usage.tasks = look->load.tasks;
    evidence_follow(&budget->refused_forks, look->refused_forks);

    /* Nothing counts the forks that an rlimit refuses. */
    if (!budget->host->cgroups.of[CGROUP_PIDS] && look->load.tasks >= budget->limits.pids)
        evidence_add(&budget->refused_forks, 1);
}

static void conclude_look(struct look *look, int64_t free_bytes)
{
    struct budget *budget = look->budget;

    budget->pulse.stopped = look->stopped;
    if (!budget->is_freed && look->jail == budget->jails) {
        budget->pulse.shim_is_capped |= look->capped_shim;
        charge_cpu(budget, look);
        if (look->is_thorough) {
            charge_memory(budget, look);
            charge_tasks(budget, look);
        }
        disk_watch_review(budget, free_bytes);
    }
    fd_close(&look->init);
    fd_close(&look->shim);
    budget_release(budget);
}

static bool is_at_work(const struct budget *budget, int64_t now_ms)
{
    const struct pulse_state *pulse = &budget->pulse;

    return pulse->was_touched || now_ms < pulse->active_until_ms || budget->disk.is_stale ||
           pulse->stopped.count > 0 || pulse->cpu_debt_us > 0;
}

static void schedule_round(struct budgets *host, bool is_behind)
{
    int64_t now_ms = clock_now_ms();
    struct budget *budget;

    host->is_dozing = !is_behind;
    TAILQ_FOREACH (budget, &host->all, entry)
        host->is_dozing &= !is_at_work(budget, now_ms);
    if (host->count > 0)
        timer_start(host->next_round, host->is_dozing ? DOZE_MS : PULSE_MS);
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

static struct look plan_look(struct budget *budget, int64_t now_ms)
{
    struct pulse_state *pulse = &budget->pulse;

    if (pulse->was_touched)
        notice_work(budget, now_ms);
    if (pulse->stopped.count == 0)
        pulse->stopped_at_ms = now_ms;

    bool is_thorough = is_at_work(budget, now_ms);
    bool may_cap = is_thorough && !pulse->shim_is_capped && budget->host->cgroups.of[CGROUP_CPU];
    struct look look = {
        .budget = budget_retain(budget),
        .jail = budget->jails,
        .init = copy_fd(budget->init),
        .shim = may_cap ? copy_fd(budget->shim) : -1,
        .shim_pid = budget->shim_pid,
        .is_thorough = is_thorough,
        .noticeable_cpu_us = pulse->cpu_reading_us + NOTICEABLE_CPU_US - pulse->unnoticed_cpu_us,
        .should_stop = pulse->cpu_debt_us > 0 && now_ms - pulse->stopped_at_ms < LONGEST_STOP_MS,
        .stopped = pulse->stopped,
    };

    pulse->stopped = (struct census_stopped){0};
    return look;
}

void pulse_start_round(void *budgets)
{
    struct budgets *host = budgets;
    struct round *round = alloc_zeroed(sizeof(*round));
    int64_t now_ms = clock_now_ms();
    int64_t idle_ms = MAX(DOZE_MS / 2, (int64_t)host->count * IDLE_MS_PER_SESSION);
    struct budget *budget;

    round->host = host;
    host->is_dozing = false;
    TAILQ_FOREACH (budget, &host->all, entry) {
        if (round->count < MAX_ROUND && budget->is_ready &&
            (is_at_work(budget, now_ms) || now_ms - budget->pulse.taken_at_ms >= idle_ms))
            round->looks[round->count++] = plan_look(budget, now_ms);
    }

    /* Those that did not fit come first next time. */
    for (size_t i = 0; i < round->count; i++) {
        TAILQ_REMOVE(&host->all, round->looks[i].budget, entry);
        TAILQ_INSERT_TAIL(&host->all, round->looks[i].budget, entry);
    }
    workers_run(host->pulses, take_round, conclude_round, round);
}
