#pragma once

#include "protocol/base/error.h"

/* Writes the jail's /sys/devices/system/cpu, in which no more than `cpus`, rounded up, are online.
 * Zero means all. Call it with the host's /sys in view. */
bool cpu_view_fill(int root, double cpus, struct error *err);
