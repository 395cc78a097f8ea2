#include "kernel-shim/jail/mount_table.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kernel-shim/confine/mount_fd.h"
#include "kernel-shim/jail/cpu_view.h"
#include "kernel-shim/jail/layout.h"
#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/buffer.h"
#include "protocol/base/fd.h"
#include "protocol/base/path.h"
#include "protocol/ipc/jail_plan.h"

#define TABLE "/run/mounts"
/* In the empty namespace. Running jails and seeds know these paths, so they cannot change. */
#define INIT "/run/lobby/init"
#define TREE JAIL_TREE_NAMESPACE
#define OWN_NAMESPACE "/proc/self/ns/mnt"

static bool make_namespace(int *fd)
{
    *fd = unshare(CLONE_NEWNS) < 0 ? -1 : open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    return *fd >= 0;
}

/* A namespace can be mounted only in one with a lower number, and Linux 6.18 takes the numbers from
 * a separate batch on each CPU. */
bool mount_table_make_namespaces(struct mount_table *table, struct error *err)
{
    cpu_set_t usual[CPU_VIEW_SETS];
    cpu_set_t one[CPU_VIEW_SETS] = {0};

    CPU_SET_S((size_t)sched_getcpu(), sizeof(one), one);
    return (sched_getaffinity(0, sizeof(usual), usual) == 0 &&
            sched_setaffinity(0, sizeof(one), one) == 0 && make_namespace(&table->empty) &&
            make_namespace(&table->tree) && sched_setaffinity(0, sizeof(usual), usual) == 0) ||
           error_errno(err, "create a mount namespace");
}

static bool join(int namespace, const char *name, struct error *err)
{
    return setns(namespace, CLONE_NEWNS) == 0 || error_errno(err, "enter the %s", name);
}

static bool take_root(int root, struct error *err)
{
    return (fchdir(root) == 0 && chroot(".") == 0) || error_errno(err, "change the root");
}

bool mount_table_copy(struct mount_table *table, int root, struct error *err)
{
    table->copy = mount_fd_copy(root, MOUNT_SEALED, err);
    return table->copy >= 0;
}

/* Exchanges the host's mounts for the copy, and returns a new root that is stacked on both. */
static int make_empty_root(const struct mount_table *table, struct error *err)
{
    AUTO_CLOSE int beneath = mount_fd_new_root(err);

    if (beneath < 0 || !rootfs_add_mount(beneath, "/copy", table->copy, err) ||
        !mount_fd_enter_root(beneath, err))
        return -1;
    return mount_fd_new_root(err);
}

bool mount_table_hide(const struct mount_table *table, int root, struct error *err)
{
    AUTO_CLOSE int proc_self = open("/proc/self", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int writable = mount_fd_copy_writable(root, err);

    if (writable < 0 || !rootfs_add_file(writable, TABLE, "", err) ||
        !mount_table_update(root, proc_self, err) || !join(table->empty, "empty", err))
        return false;

    AUTO_CLOSE int tree = mount_fd_copy(table->tree, MOUNT_SEALED, err);
    AUTO_CLOSE int empty_root = tree < 0 ? -1 : make_empty_root(table, err);

    return empty_root >= 0 && rootfs_add_mount(empty_root, TREE, tree, err) &&
           rootfs_add_directory(empty_root, INIT, err) && mount_fd_seal(empty_root, err) &&
           join(table->tree, "tree", err) && take_root(empty_root, err);
}

bool mount_table_enter_empty(const struct mount_table *table, int root, struct error *err)
{
    AUTO_CLOSE int empty_root = open("/", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int directory = openat(root, "proc/1", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int init = mount_fd_copy(directory, MOUNT_SEALED, err);

    return init >= 0 && rootfs_cover(root, "/proc/mounts", TABLE, err) &&
           join(table->empty, "empty", err) && rootfs_add_mount(empty_root, INIT, init, err) &&
           take_root(root, err);
}

bool mount_table_enter_tree(int init_pidfd, struct error *err)
{
    if (!join(init_pidfd, "jail", err))
        return false;

    AUTO_CLOSE int tree = open(TREE, O_RDONLY | O_CLOEXEC);

    if (tree < 0 && errno == ENOENT)
        return true; /* it was adopted from 0.1.0, which made only one mount namespace */
    return join(tree, "tree", err);
}

/* A mount's source, and the options of its file system, can name the host's paths too. */
static void describe(const struct mntent *mount, FILE *table)
{
    static const char *const flags[] = {"nosuid", "nodev", "noexec"};
    AUTO_BUFFER struct buffer options = {0};

    buffer_add(&options, hasmntopt(mount, "ro") ? "ro" : "rw");
    for (size_t i = 0; i < ARRAY_LEN(flags); i++) {
        if (hasmntopt(mount, flags[i]))
            buffer_format(&options, ",%s", flags[i]);
    }
    addmntent(table, &(struct mntent){.mnt_fsname = mount->mnt_type,
                                      .mnt_dir = mount->mnt_dir,
                                      .mnt_type = mount->mnt_type,
                                      .mnt_opts = options.data});
}

static void close_stream(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

bool mount_table_list(int proc_self, struct string_list *paths, struct error *err)
{
    CLEANUP(close_stream)
    FILE *real = fdopen(openat(proc_self, "mounts", O_RDONLY | O_CLOEXEC), "r");

    if (!real)
        return error_errno(err, "read the jail's mounts");
    for (const struct mntent *mount; (mount = getmntent(real));)
        string_list_add(paths, mount->mnt_dir);
    return true;
}

bool mount_table_update(int root, int proc_self, struct error *err)
{
    CLEANUP(close_stream)
    FILE *real = fdopen(openat(proc_self, "mounts", O_RDONLY | O_CLOEXEC), "r");

    if (!real)
        return error_errno(err, "read the jail's mounts");

    int fd = rootfs_reopen_file(root, TABLE, err);
    CLEANUP(close_stream) FILE *table = fd < 0 ? NULL : fdopen(fd, "w");

    if (!table)
        return fd < 0 && err->errnum == ENOENT; /* in a jail with only one mount namespace */

    /* The first table is written while the host's /proc stands in for the jail's. */
    for (const struct mntent *mount; (mount = getmntent(real));) {
        if (!path_beneath("/proc", mount->mnt_dir) &&
            !(layout_is_pinned(mount->mnt_dir) && strcmp(mount->mnt_type, "tmpfs") == 0))
            describe(mount, table);
    }
    fputs("proc /proc proc rw,nosuid,nodev,noexec 0 0\n", table);
    return fflush(table) == 0 || error_errno(err, "write " TABLE);
}
