#pragma once

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* /proc/PID/mountinfo, which anyone may read, gives the host's path of every mount that is both in
 * that process's mount namespace and beneath its root. So a jail has two namespaces: the *tree*,
 * with its mounts, and the *empty* one, with none of the host's. A process that a jail can see is
 * in one and has its root in the other. Linux then lists nothing, and /proc/mounts is a file of
 * ours.
 *
 * Whoever joins the empty one finds only the tree's namespace, and init's directory of /proc, whose
 * `root` leads to the tree: see cellblock_seed/entry.py. */
struct mount_table {
    int empty;
    int tree;
    int copy; /* of the tree's mounts */
};

/* These four come in order. The first leaves the caller in the tree, among the host's mounts. */
bool mount_table_make_namespaces(struct mount_table *table, struct error *err);

/* Linux refuses to remove or rename a mount point only if the caller's own namespace has it, and a
 * read-only mount in a writable folder relies on that. So the empty namespace gets a copy of the
 * mounts that `root` has now, underneath its root, where they are neither reached nor listed. */
bool mount_table_copy(struct mount_table *table, int root, struct error *err);

/* Once `root` is the caller's, with the host's /proc in it: moves the caller's root to the empty
 * namespace. */
bool mount_table_hide(const struct mount_table *table, int root, struct error *err);

/* For init, once `root` has the jail's /proc: moves it to the empty namespace, and its root back to
 * `root`. */
bool mount_table_enter_empty(const struct mount_table *table, int root, struct error *err);

/* Moves the caller into the tree of the jail that has this init. */
bool mount_table_enter_tree(int init_pidfd, struct error *err);

/* From there, writes /proc/mounts anew. `proc_self` is the caller's directory in /proc. */
bool mount_table_update(int root, int proc_self, struct error *err);

/* From there too, adds the place of each mount. */
bool mount_table_list(int proc_self, struct string_list *paths, struct error *err);
