#pragma once

#include "protocol/ipc/jail_plan.h"

/* A jail's limits on the size of a file and on its processes. Nobody in a user namespace can raise
 * a hard rlimit, so each is a soft one, with the profile's ceiling as the hard one. The jail's
 * filter keeps its code from changing RLIMIT_NPROC, and the watchdog stands behind the other. */

/* For the process that becomes init. */
bool rlimits_take(const struct jail_limits *limits, struct error *err);

/* Changes those of a running jail's processes, but not its forks'. The caller is the jail's user,
 * outside its PID namespace, and `proc` is the host's /proc. */
bool rlimits_change(int proc, int init_pidfd, const struct jail_limits *limits, struct error *err);
