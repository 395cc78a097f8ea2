#pragma once

#include "protocol/ipc/jail_plan.h"

/* The actions of cellblock-jail. Each moves the calling process into the session's
 * namespaces, so a process can take one of them, once. */

/* All borrowed. */
struct jail_handles {
    int shim; /* a pidfd */
    int init_socket;
    int parent_init; /* a pidfd, if the plan is nested */
    const int *cgroups;
    size_t cgroup_count;
};

/* Returns the pid of an init that runs confined, and stores a pidfd of it; or returns -1. */
pid_t jail_build(const struct jail_plan *plan, const struct jail_handles *handles, int *init_pidfd,
                 struct error *err);

bool jail_attach(const struct jail_plan *plan, int init_pidfd, struct error *err);
bool jail_refit(const struct jail_plan *plan, int init_pidfd, struct error *err);
bool jail_unseal(const struct jail_plan *plan, int init_pidfd, struct error *err);

/* Returns only on failure. */
bool jail_become_template(const struct jail_plan *plan, int outer, struct error *err);
