#pragma once

#include <sched.h>

#include "protocol/base/error.h"

enum {
    CPU_VIEW_MAX = 8192, /* the most that Linux can be built for */
    CPU_VIEW_SETS = CPU_VIEW_MAX / CPU_SETSIZE,
};

/* Writes the jail's /sys/devices/system/cpu, in which no more than `cpus`, rounded up, are online.
 * Zero means all. Call it with the host's /sys in view. */
bool cpu_view_fill(int root, double cpus, struct error *err);

bool cpu_view_update(int root, double cpus, struct error *err);
