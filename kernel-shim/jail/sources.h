#pragma once

#include "kernel-shim/jail/gpu_view.h"
#include "kernel-shim/jail/mount_list.h"
#include "protocol/ipc/jail_plan.h"

/* Everything that a jail takes from the host. Starts as {.init = -1}. */
struct sources {
    struct mount_list system;   /* system directories, parts of /etc, and devices */
    struct mount_list mounts;   /* the plan's, but for its prefixes */
    struct mount_list prefixes; /* placed last, whether they come with the jail or afterwards */
    struct gpu_view gpus;
    int init; /* the program, on a read-only mount */
};

/* For JAIL_ATTACH, fills the plan's alone. Needs CAP_SYS_ADMIN over the caller's mount namespace,
 * and real root if the plan has a `host_id`. */
bool sources_gather(struct sources *sources, const struct jail_plan *plan, struct error *err);

/* Places the plan's. */
bool sources_place(const struct sources *sources, int root, struct error *err);

void sources_clear(struct sources *sources);
