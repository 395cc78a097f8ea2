#include "kernel-shim/jail/mount_table.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "kernel-shim/confine/mount_fd.h"
#include "kernel-shim/jail/cpu_view.h"
#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/buffer.h"
#include "protocol/base/fd.h"

#define TABLE "/run/mounts"
#define INIT "/run/lobby/init"
#define TREE "/run/lobby/tree"
#define OWN_NAMESPACE "/proc/self/ns/mnt"

bool mount_table_prepare(int root, struct error *err)
{
    return rootfs_add_file(root, TABLE, "", err) && rootfs_cover(root, "/proc/mounts", TABLE, err);
}

static bool add_copy(int lobby, const char *path, int fd, struct error *err)
{
    AUTO_CLOSE int mount = mount_fd_copy(fd, MOUNT_SEALED, err);

    return mount >= 0 && rootfs_add_mount(lobby, path, mount, err);
}

/* It is stacked on the mounts from which the tree was copied. Linux refuses to remove a mount point
 * only if the caller's own namespace has it. */
static bool furnish_lobby(int tree, struct error *err)
{
    AUTO_CLOSE int init = open("/proc/1", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int lobby = mount_fd_new_root(err);

    return lobby >= 0 && add_copy(lobby, INIT, init, err) && add_copy(lobby, TREE, tree, err) &&
           mount_fd_seal(lobby, err);
}

/* A namespace can be mounted only in one with a lower number, and Linux 6.18 takes the numbers from
 * a separate batch on each CPU. */
static bool unshare_on(int cpu, struct error *err)
{
    cpu_set_t usual[CPU_VIEW_SETS];
    cpu_set_t one[CPU_VIEW_SETS] = {0};

    CPU_SET_S((size_t)cpu, sizeof(one), one);
    return (sched_getaffinity(0, sizeof(usual), usual) == 0 &&
            sched_setaffinity(0, sizeof(one), one) == 0 && unshare(CLONE_NEWNS) == 0 &&
            sched_setaffinity(0, sizeof(usual), usual) == 0) ||
           error_errno(err, "create a mount namespace");
}

bool mount_table_make_namespace(int *cpu, struct error *err)
{
    *cpu = sched_getcpu();
    return unshare_on(*cpu, err);
}

bool mount_table_hide(int cpu, struct error *err)
{
    AUTO_CLOSE int lobby = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);

    if (!unshare_on(cpu, err))
        return false;

    AUTO_CLOSE int tree = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int proc_self = open("/proc/self", O_PATH | O_CLOEXEC);

    if (!mount_table_update(root, proc_self, err))
        return false;
    if (setns(lobby, CLONE_NEWNS) < 0)
        return error_errno(err, "return to the lobby");
    return furnish_lobby(tree, err) &&
           ((fchdir(root) == 0 && chroot(".") == 0) || error_errno(err, "take the tree's root"));
}

bool mount_table_enter_tree(int init_pidfd, struct error *err)
{
    if (setns(init_pidfd, CLONE_NEWNS) < 0)
        return error_errno(err, "enter the jail");

    AUTO_CLOSE int tree = open(TREE, O_RDONLY | O_CLOEXEC);

    if (tree < 0 && errno == ENOENT)
        return true; /* it has no lobby */
    return setns(tree, CLONE_NEWNS) == 0 || error_errno(err, "enter the jail's tree");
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

bool mount_table_update(int root, int proc_self, struct error *err)
{
    CLEANUP(close_stream)
    FILE *real = fdopen(openat(proc_self, "mounts", O_RDONLY | O_CLOEXEC), "r");

    if (!real)
        return error_errno(err, "read the jail's mounts");

    int fd = rootfs_reopen_file(root, TABLE, err);
    CLEANUP(close_stream) FILE *table = fd < 0 ? NULL : fdopen(fd, "w");

    if (!table)
        return fd < 0 && err->errnum == ENOENT; /* in a jail with no lobby */
    for (const struct mntent *mount; (mount = getmntent(real));)
        describe(mount, table);
    return fflush(table) == 0 || error_errno(err, "write " TABLE);
}
