#pragma once

#include "protocol/ipc/jail_plan.h"

/* The system calls that a jail may make, as a part that is common to all and a part that follows
 * `forbid_fallocate` and `allow_fork`. The rest fail with ENOSYS or EPERM; none kills the caller.
 *
 * With `allow_fork`, a process may join the namespaces of its session's forks. Hostile code keeps
 * every capability there, so the filter then refuses all that configures a network. */
bool jail_filter_load(const struct jail_limits *limits, bool is_supervised, struct error *err);

/* Comes first, and makes a process `is_supervised`. It passes two kinds of call, which are
 * otherwise refused, to whoever has the listener that it returns: a chmod that sets the setgid bit
 * (or, with `drops_setuid`, the setuid bit) and, with `allow_fork`, the making of a routing netlink
 * socket. Fails as filter_load_asking does.
 */
int jail_filter_load_supervised(const struct jail_limits *limits, struct error *err);

/* A template has only the common part. Its children load the others, as filter_export gives them.
 */
bool jail_filter_load_common(struct error *err);
char *jail_filter_export_particular(const struct jail_limits *limits, bool is_supervised,
                                    struct error *err);
char *jail_filter_export_supervised(const struct jail_limits *limits, struct error *err);

/* Adds the filters for a guest's programs, in order. Their changes of mode reach the jail's
 * supervisor by way of the file server. */
bool jail_filter_export_for_guest(const struct jail_limits *limits, struct string_list *filters,
                                  struct error *err);
