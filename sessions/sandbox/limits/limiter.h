#pragma once

#include "protocol/base/rights.h"
#include "protocol/base/timer.h"
#include "protocol/ipc/jail_plan.h"
#include "sessions/policy/limits.h"
#include "sessions/sandbox/limits/death.h"
#include "sessions/sandbox/limits/limiters.h"

/* Holds one session to its memory_mb, cpus, pids and disk_mb, and measures what it uses. Nothing
 * here blocks. From the loop, a budget may kill the session's processes, drop its sandbox, or end
 * it. See docs/limits.md. */
struct budget;
struct session;

/* The session has its id, its limits and its workspace. Adds the limits to `jail`. */
struct budget *budget_new(struct budgets *budgets, struct session *session, struct jail_plan *jail);

/* Follow it with budgets_clear_session. */
void budget_free(struct budget *budget);

/* Adds the variables that size thread pools. */
void budget_add_env(const struct limits *limits, struct string_list *env);

/* Whether a jail may be built. If not, `waiter` is started when one may; NULL withdraws it. */
bool budget_is_ready(struct budget *budget, struct timer *waiter);

/* Adds the descriptors of the cgroups for JAIL_BUILD. The caller closes them, even on failure. */
bool budget_open_cgroups(struct budget *budget, struct rights *rights, struct error *err);

/* Watches a new jail in place of the last. Borrows the descriptors. */
void budget_follow(struct budget *budget, int shim_pidfd, int init_pidfd);

/* For adoption: whatever the workspace holds is allowed, and only growth past that is not. */
void budget_inherit_files(struct budget *budget);

/* Whether every process in the jail is in the jail's cgroups. One that joined may have lied. */
bool budget_holds_all(const struct budget *budget);

/* Stops the jail's processes and keeps them stopped, or lets them go on. `done`, which may be NULL,
 * always runs, from the loop. */
bool budget_can_pause(const struct budget *budget, struct error *err);
void budget_set_paused(struct budget *budget, bool paused, void (*done)(void *context),
                       void *context);

/* The same, for a jail in which an earlier gateway may have left processes stopped. */
void budget_inherit_pause(struct budget *budget, bool paused);

/* The session is in use. One that is not is looked at less often. */
void budget_touch(struct budget *budget);

/* Rewrites `death` if a limit caused it. `outcome` is the body of EVENT_KERNEL_EXITED. */
void budget_explain(struct budget *budget, const json_t *outcome, bool was_restarting,
                    struct death *death);

/* See session_usage and session_enforcement. */
json_t *budget_usage(const struct budget *budget);
json_t *budget_enforcement(const struct budget *budget);
