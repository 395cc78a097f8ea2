#pragma once

#include "protocol/jail_plan.h"

/* The system calls that a jail may make, as a part that is common to all and a part that follows
 * `forbid_fallocate` and `allow_fork`. The rest fail with ENOSYS or EPERM; none kills the caller.
 *
 * With `allow_fork`, a process may join the namespaces of its session's forks. Hostile code keeps
 * every capability there, so the filter then refuses all that configures a network. */
bool jail_filter_load(const struct jail_limits *limits, struct error *err);

/* A template has only the common part. Its children load the other, as filter_export gives it. */
bool jail_filter_load_common(struct error *err);
char *jail_filter_export_particular(const struct jail_limits *limits, struct error *err);
