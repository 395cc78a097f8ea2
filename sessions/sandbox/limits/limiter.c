#include "sessions/sandbox/limits/internal.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/log.h"
#include "sessions/sandbox/limits/quota.h"
#include "sessions/session/session_internal.h"

enum {
    OPEN_FILES = 16384,
};

static const char *const thread_variables[] = {
    "OMP_NUM_THREADS",    "NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS", "RAYON_NUM_THREADS",   "LOKY_MAX_CPU_COUNT",
    "PYTHON_CPU_COUNT",   "JULIA_CPU_THREADS",   "GOMAXPROCS",
};

struct budget *budget_retain(struct budget *budget)
{
    budget->references++;
    return budget;
}

void budget_release(struct budget *budget)
{
    if (--budget->references > 0)
        return;
    fd_close(&budget->init);
    fd_close(&budget->shim);
    free(budget->pulse.stopped.pids);
    free(budget->pause.stopped.pids);
    free(budget->workspace);
    free(budget);
}

static bool impose(struct budget *budget, struct error *err)
{
    const struct budgets *host = budget->host;

    return cgroup_session_create(&host->cgroups, budget->id.text, &budget->limits, err) &&
           (!budget->has_quota ||
            quota_impose(host->workspaces_fd, budget->id.text,
                         budget->limits.disk_mb * (int64_t)MIB, &budget->project, err));
}

static void set_up(void *context)
{
    struct budget *budget = context;

    pthread_mutex_lock(&budget->host->setup_lock);
    budget->setup_failed = budget->is_freed || !impose(budget, &budget->setup_error);
    pthread_mutex_unlock(&budget->host->setup_lock);
}

static void on_set_up(void *context)
{
    struct budget *budget = context;

    budget->is_ready = true;
    if (budget->waiter)
        timer_start(TAKE(budget->waiter), 0);
    budget_release(budget);
}

static void plan_jail(const struct budget *budget, struct jail_plan *jail)
{
    const struct budgets *host = budget->host;
    const struct limits *limits = &budget->limits;
    bool counts_processes = !host->cgroups.of[CGROUP_PIDS] && host->has_process_rlimit;

    jail->tmp_bytes = limits->memory_mb * (int64_t)MIB / 2;
    jail->limits = (struct jail_limits){
        .file_bytes = budget->has_quota ? 0 : limits->disk_mb * (int64_t)MIB,
        .processes = counts_processes ? limits->pids + SHIM_THREADS : 0,
        .open_files = OPEN_FILES,
        .forbid_fallocate = !budget->has_quota,
        .allow_fork = session_profile(budget->session)->allows_fork,
        .memory_bytes = limits->memory_mb * (int64_t)MIB,
        .cpus = limits->cpus,
    };
}

static void renew_jail(void *context)
{
    struct budget *budget = context;

    session_drop_sandbox(budget->session,
                         "too little memory was left for it to start (memory_mb), so the jail was "
                         "made anew, with /tmp and /dev/shm empty");
}

struct budget *budget_new(struct budgets *budgets, struct session *session, struct jail_plan *jail)
{
    struct budget *budget = alloc_zeroed(sizeof(*budget));

    budget->host = budgets;
    memcpy(budget->id.text, session_id(session), sizeof(budget->id.text));
    budget->limits = *session_limits(session);
    budget->workspace =
        record_workspace_path(session_record(session), session_services(session)->state);
    /* A quota covers only what is made after it, and a named workspace may be older and shared. */
    budget->has_quota = budgets->has_quotas && !session_record(session)->workspace;
    budget->references = 1;
    budget->session = session;
    budget->init = budget->shim = -1;
    budget->disk.allowance_bytes = budget->limits.disk_mb * (int64_t)MIB;
    budget->renewal = timer_new(budgets->loop, renew_jail, budget);
    TAILQ_INSERT_TAIL(&budgets->all, budget, entry);
    budgets->count++;
    plan_jail(budget, jail);

    budget->is_ready = budgets->cgroups.count == 0 && !budget->has_quota;
    if (!budget->is_ready)
        workers_run(budgets->setup, set_up, on_set_up, budget_retain(budget));
    return budget;
}

void budget_free(struct budget *budget)
{
    if (!budget)
        return;
    budget->is_freed = true;
    budget->session = NULL;
    budget->waiter = NULL;
    timer_free(TAKE(budget->renewal));
    TAILQ_REMOVE(&budget->host->all, budget, entry);
    budget->host->count--;
    budget_release(budget);
}

void budget_add_env(const struct limits *limits, struct string_list *env)
{
    long threads = MIN(lround(ceil(limits->cpus)), sysconf(_SC_NPROCESSORS_ONLN));
    AUTO_FREE char *value = alloc_format("%ld", threads);

    for (size_t i = 0; i < ARRAY_LEN(thread_variables); i++)
        string_list_set_variable(env, thread_variables[i], value);
}

bool budget_is_ready(struct budget *budget, struct timer *waiter)
{
    budget->waiter = budget->is_ready ? NULL : waiter;
    return budget->is_ready;
}

bool budget_open_cgroups(struct budget *budget, struct rights *rights, struct error *err)
{
    if (budget->setup_failed) {
        *err = budget->setup_error;
        return false;
    }
    return cgroup_session_open_entrances(&budget->host->cgroups, budget->id.text, rights, err);
}

void budget_follow(struct budget *budget, int shim_pidfd, int init_pidfd)
{
    pid_t init_pid;

    fd_close(&budget->init);
    fd_close(&budget->shim);
    budget->init = census_open(init_pidfd, &init_pid);
    budget->shim = census_open(shim_pidfd, &budget->shim_pid);
    budget->jails++;
    budget->pulse.shim_is_capped = false;
    budget->is_blind = !census_is_possible(budget->init);
    if (budget->is_blind)
        log_warning(budget->id.text, "the watchdog cannot see into the jail: as root, cellblock "
                                     "needs CAP_SYS_PTRACE for that");
    budget_touch(budget);
}

void budget_inherit_files(struct budget *budget)
{
    budget->disk.is_inherited = true;
}

bool budget_holds_all(const struct budget *budget)
{
    return census_shares_cgroups(budget->init);
}

void budget_touch(struct budget *budget)
{
    struct budgets *host = budget->host;

    budget->pulse.was_touched = true;
    if (host->is_dozing) {
        host->is_dozing = false;
        timer_start(host->next_round, PULSE_MS);
    }
}

static json_t *mebibytes(int64_t bytes)
{
    return json_integer((bytes + (int64_t)MIB / 2) / (int64_t)MIB);
}

json_t *budget_usage(const struct budget *budget)
{
    const struct usage *usage = &budget->usage;

    return json_pack("{sf so so sI}", "cpu_s", round((double)usage->cpu_us / 1000) / 1000,
                     "memory_mb", mebibytes(usage->memory_bytes), "disk_mb",
                     mebibytes(usage->disk_bytes), "pids", (json_int_t)usage->tasks);
}

json_t *budget_enforcement(const struct budget *budget)
{
    json_t *json = json_object();

    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        enum firmness firmness = budgets_enforcement(budget->host, resource).firmness;

        if (firmness == FIRMNESS_SOFT && resource != RESOURCE_DISK && budget->is_blind)
            firmness = FIRMNESS_NONE;
        if (resource == RESOURCE_DISK && !budget->has_quota)
            firmness = FIRMNESS_SOFT;
        json_object_set_new(json, resource_key(resource), json_string(firmness_word(firmness)));
    }
    return json;
}
