#pragma once

#include <stdint.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* The guest's own cgroup for init and all that it starts, which the host cannot tell apart. */

#define CGROUP_MOUNT "/cgroup"

struct guest_cgroup_counts {
    int64_t memory_kills;
    int64_t refused_forks;
};

/* Starts as {0}. */
struct guest_cgroup {
    struct guest_cgroup_counts told; /* or too old to tell */
    struct guest_cgroup_counts aging;
    int64_t aged_ms;
};

bool guest_cgroup_create(struct error *err);
bool guest_cgroup_join(struct error *err);

/* Takes the "limits" of guest_plan.h, and gives the size of files to each process that is in it. */
bool guest_cgroup_limit(struct bytes limits, struct error *err);

/* The first adds to an "exited" event what the limits have lately done: see init/requests.h. The
 * second, called often, forgets what is no longer recent. */
void guest_cgroup_explain(struct guest_cgroup *cgroup, struct buffer *event);
void guest_cgroup_age(struct guest_cgroup *cgroup);
