#pragma once

#include "protocol/base/error.h"

/* /proc/PID/mountinfo gives the host's path of every mount that is both in that process's mount
 * namespace and beneath its root. To hide them, a jail's processes are in one namespace, the
 * *lobby*, and have their root in another, the *tree*. Linux then lists nothing, and /proc/mounts
 * is a file of ours. Whoever joins the lobby finds only the tree's namespace, and init's directory
 * of /proc, whose `root` leads to the tree: see cellblock_seed/entry.py.
 *
 * A jail that may fork has no lobby. Linux can refuse a process whose root is not its namespace's
 * the way into another user namespace, which a fork must take. */

/* Makes the mount namespace in which the root is built. `cpu` is for mount_table_hide. */
bool mount_table_make_namespace(int *cpu, struct error *err);

/* Adds /proc/mounts to a root that has its /proc, ahead of mount_table_hide. */
bool mount_table_prepare(int root, struct error *err);

/* For init, once it has entered the finished root. */
bool mount_table_hide(int cpu, struct error *err);

/* Moves the caller into the namespace that holds the mounts of the jail that has this init. */
bool mount_table_enter_tree(int init_pidfd, struct error *err);

/* From there, writes /proc/mounts if it is ours. `proc_self` is the caller's directory in /proc. */
bool mount_table_update(int root, int proc_self, struct error *err);
