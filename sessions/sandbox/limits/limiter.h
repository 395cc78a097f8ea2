#pragma once

#include "protocol/base/rights.h"
#include "protocol/base/timer.h"
#include "protocol/ipc/jail_plan.h"
#include "sessions/policy/public.h"
#include "sessions/sandbox/limits/death.h"
#include "sessions/sandbox/limits/host_limits.h"

/* Holds one session to its memory_mb, cpus, pids and disk_mb, and measures what it uses. It also
 * plans the jail's rlimits. Nothing here blocks. From the loop, a limiter may kill the session's
 * processes. See docs/limits.md. */
struct limiter;

/* They run from the loop. None may free the limiter. */
struct limiter_handlers {
    /* What outlives kernels holds so much memory that none can start. Replace the jail. */
    void (*on_jail_full)(const char *why, void *context);

    /* To kill its processes has not kept the session within a limit. End it. */
    void (*on_repeated_excess)(const char *why, void *context);

    /* How many deaths a kill of all its processes explains. */
    size_t (*count_programs)(void *context);
};

/* Adds the limits to `jail`. */
struct limiter *limiter_new(struct host_limits *host_limits, const struct part_context *part,
                            struct jail_plan *jail, const struct limiter_handlers *handlers,
                            void *context);

/* Adds them again, as they now are. */
void limiter_plan_jail(const struct limiter *limiter, const struct profile *profile,
                       struct jail_plan *jail);

/* Gives the cgroups, the quota and the watchdog other limits, one change at a time. The jail's own
 * follow with sandbox_refit. To lower one below what is in use is an ERROR_CONFLICT, and changes
 * nothing. `done` runs from the loop, and the change is freed after it. */
struct limiter_change *limiter_change_start(struct limiter *limiter, const struct limits *limits,
                                            void (*done)(const struct error *err, void *context),
                                            void *context);

/* `done` will not run, though the change may still be made. Accepts NULL. */
void limiter_change_cancel(struct limiter_change *change);

/* Stops watching, and calls no handler again; its last figures can still be read. Follow it with
 * host_limits_clear_session. */
void limiter_close(struct limiter *limiter);

/* Only after limiter_close. */
void limiter_free(struct limiter *limiter);

/* Whether a jail may be built. If not, `waiter` is started when one may; NULL withdraws it. */
bool limiter_is_ready(struct limiter *limiter, struct timer *waiter);

/* Adds the descriptors of the cgroups for JAIL_BUILD. The caller closes them, even on failure. */
bool limiter_open_cgroups(struct limiter *limiter, struct rights *rights, struct error *err);

/* Watches a new jail in place of the last. Borrows the descriptors. */
void limiter_follow(struct limiter *limiter, int shim_pidfd, int init_pidfd);

/* For adoption: whatever the workspace holds is allowed, and only growth past that is not. */
void limiter_adopt_files(struct limiter *limiter);

/* Whether every process in the jail is in the jail's cgroups. One that joined may have lied. */
bool limiter_holds_all(const struct limiter *limiter);

/* Stops the jail's processes and keeps them stopped, or lets them go on. `done`, which may be NULL,
 * always runs, from the loop. */
bool limiter_can_pause(const struct limiter *limiter, struct error *err);
void limiter_set_paused(struct limiter *limiter, bool paused, void (*done)(void *context),
                        void *context);

/* The same, for a jail in which an earlier gateway may have left processes stopped. */
void limiter_adopt_pause(struct limiter *limiter, bool paused);

/* The session is in use. One that is not is looked at less often. */
void limiter_touch(struct limiter *limiter);

/* Rewrites `death` if a limit caused it. `outcome` is the body of EVENT_KERNEL_EXITED. */
void limiter_explain(struct limiter *limiter, const json_t *outcome, bool was_restarting,
                     struct death *death);

/* New objects, as the "usage" and "enforcement" of a session's model. */
json_t *limiter_usage(const struct limiter *limiter);
json_t *limiter_enforcement(const struct limiter *limiter);

/* A new number, as in its "usage". NULL until its files have been measured. */
json_t *limiter_disk_mb(const struct limiter *limiter);

/* A new descriptor of its jail's init, or -1. With that, the second says whether a process may have
 * a file mapped for writing. It blocks. */
int limiter_open_init(const struct limiter *limiter);
bool limiter_finds_mapped_files(int init);
