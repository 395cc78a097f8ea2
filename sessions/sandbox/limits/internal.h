#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "protocol/base/uuid.h"
#include "protocol/base/worker.h"
#include "sessions/sandbox/limits/cgroup_session.h"
#include "sessions/sandbox/limits/limiter.h"
#include "sessions/sandbox/limits/proc_scan.h"

/* What the files of this folder share. A job on a worker holds a reference to its limiter, reads
 * only the members that never change, and gets a copy of whatever else it needs. */

enum {
    WATCHDOG_MS = 100, /* between looks at a session that is at work */
    SHIM_THREADS = 4,  /* with the jail's supervisor; RLIMIT_NPROC counts them with the jail's */
};

struct host_limits {
    struct event_base *loop;
    int workspaces_fd;
    dev_t device;
    int64_t reserve_bytes;
    struct cgroups cgroups;
    bool has_quotas;
    struct error quota_obstacle;
    bool has_process_rlimit;

    /* Apart, so that no walk delays a start or the memory watchdog. */
    struct workers *setup;
    struct workers *quick; /* one thread, for the watchdog, pauses and kills */
    struct workers *walks;
    pthread_mutex_t setup_lock; /* held while a session's cgroups and quota are made */

    TAILQ_HEAD(, limiter) all;
    size_t count;
    struct timer *next_round;
    bool is_idle; /* `next_round` is far off */
};

/* Signs that a limit has just struck, which explain the deaths that follow. */
struct evidence {
    int64_t total;
    int64_t unclaimed;
    int64_t at_ms;
};

struct usage {
    int64_t cpu_us;
    int64_t memory_bytes;
    int64_t tasks;
    int64_t disk_bytes;
};

struct watchdog_state {
    bool was_touched;
    int64_t taken_at_ms;
    int64_t active_until_ms;
    int64_t cpu_reading_us;
    int64_t unnoticed_cpu_us;
    int64_t cpu_debt_us;
    int64_t stopped_at_ms;
    struct proc_scan_stopped stopped;
    bool shim_is_capped;
};

/* It belongs to the thread of `quick`. */
struct pause_state {
    bool is_paused;
    struct proc_scan_stopped stopped;
};

struct disk_state {
    bool is_stale;
    bool is_walking;
    bool was_walked;
    bool is_adopted; /* an earlier gateway let it hold what the first walk finds */
    int64_t walked_at_ms;
    int64_t walk_cost_ms;
    int64_t free_bytes;      /* of the file system, at the last walk */
    int64_t allowance_bytes; /* the limit, or what was left after a kill if that is more */
    int64_t calm_bytes;      /* in use, and ever written, when the reserve was last whole */
    int64_t calm_written_bytes;
    int kills_in_a_row;
    bool killed_for_reserve;
};

struct limiter {
    struct host_limits *host;
    struct uuid id;
    struct limits limits; /* they change only once `is_ready` */
    struct limits ceilings;
    char *workspace;
    struct string_list views;
    bool has_quota;
    bool has_guest;
    bool is_emulated;
    atomic_bool is_closed;
    size_t references;
    const struct limiter_handlers *handlers;
    void *context;
    TAILQ_ENTRY(limiter) entry;

    /* The next three belong to the set-up job until `is_ready`. */
    bool setup_failed;
    struct error setup_error;
    uint32_t project;
    bool is_ready;
    struct timer *waiter;

    int init; /* directories in /proc, or -1 */
    int shim;
    pid_t shim_pid;
    unsigned jails; /* how many have been followed */
    bool cannot_see;

    struct usage usage;
    struct watchdog_state watchdog;
    struct pause_state pause;
    struct disk_state disk;
    struct evidence memory_kills;
    struct evidence refused_forks;
    struct evidence disk_kills;
    struct timer *renewal; /* replaces a jail that is too full to start a kernel */
};

struct limiter *limiter_retain(struct limiter *limiter);
void limiter_release(struct limiter *limiter);
int64_t host_limits_free_bytes(const struct host_limits *host_limits);

/* What the host holds the jail to, for a session with these limits. */
struct limits limiter_on_host(const struct limiter *limiter, const struct limits *limits);

/* The CPU that its machine uses with nothing to do; 0 in a plain jail. */
int64_t limiter_resting_us_per_ms(const struct limiter *limiter);

/* Fails for a change that a running guest could not take. */
bool limiter_guest_can_follow(const struct limiter *limiter, const struct limits *before,
                              const struct limits *after, struct error *err);

void evidence_add(struct evidence *evidence, int64_t count);

/* For a counter that Linux keeps. */
void evidence_follow(struct evidence *evidence, int64_t total);

/* The callback of `next_round`: looks at every limiter that is due. */
void watchdog_start_round(void *host_limits);

/* What the session's files take, or anything over `enough_bytes`. It blocks. */
int64_t disk_watch_measure(struct limiter *limiter, int init, int64_t enough_bytes,
                           struct proc_scan_files *files);

/* Starts to measure the workspace, if it may have changed and it is time to. */
void disk_watch_review(struct limiter *limiter, int64_t free_bytes);
