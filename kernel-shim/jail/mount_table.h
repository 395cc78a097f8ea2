#pragma once

#include "protocol/base/error.h"

/* /proc/PID/mountinfo gives the host's path of every mount that is both in that process's mount
 * namespace and beneath its root. So a jail's processes are in one namespace, the *lobby*, and have
 * their root in another, the *tree*. Linux then lists nothing, and /proc/mounts is a file of ours.
 *
 * Whoever joins the lobby finds only these, as cellblock_seed/entry.py expects:
 *   /init        init's directory in /proc, whose `root` leads to the tree
 *   /tree        the tree's namespace
 *   /supervisor  the supervisor's inbox */

/* Makes the mount namespace in which the root is built. `cpu` is for mount_table_hide. */
bool mount_table_make_lobby(int *cpu, struct error *err);

/* Adds /proc/mounts to a root that has its /proc, and the `df` that reads it. */
bool mount_table_prepare(int root, struct error *err);

/* For init, once it has entered the finished root. Binds the datagram socket `inbox`. */
bool mount_table_hide(int cpu, int inbox, struct error *err);

/* Moves the caller into the tree of the jail that has this init. */
bool mount_table_enter_tree(int init_pidfd, struct error *err);

/* From within the tree, writes /proc/mounts. `proc_self` is the caller's directory in a /proc. */
bool mount_table_update(int root, int proc_self, struct error *err);
