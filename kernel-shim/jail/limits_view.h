#pragma once

#include "protocol/ipc/jail_plan.h"

/* Writes the files in /sys and /proc from which libraries learn how much memory and how many CPUs
 * they may use. They state the limits, and do not follow what is in use. Call it with /proc
 * mounted under `root`, and the host's /proc and /sys still in view. */
bool limits_view_fill(int root, const struct jail_limits *limits, struct error *err);

/* Writes them anew, in a running jail that was built with both limits. */
bool limits_view_update(int root, const struct jail_limits *limits, struct error *err);

/* The part of that which has to wait until the root has its /proc. */
bool limits_view_cover_proc(int root, const struct jail_limits *limits, struct error *err);
