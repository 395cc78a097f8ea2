#include "kernel-shim/confine/mount_fd.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "protocol/base/fd.h"
#include "protocol/base/string_list.h"

/* These are raw system calls because glibc wraps them only from 2.36, and its <sys/mount.h>
 * clashes with <linux/mount.h> in some versions. */
enum {
    UNMOUNT_DETACH = 2
};

static bool configure(int context, const char *options, struct error *err)
{
    AUTO_STRINGS struct string_list list = {0};

    string_list_split(&list, options, ',');
    for (size_t i = 0; i < list.count; i++) {
        char *value = strchr(list.items[i], '=');

        if (value)
            *value++ = '\0';
        if (syscall(SYS_fsconfig, context, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG,
                    list.items[i], value, 0) < 0)
            return error_errno(err, "set the mount option %s", list.items[i]);
    }
    return true;
}

int mount_fd_create(const char *type, const char *options, unsigned attributes, struct error *err)
{
    AUTO_CLOSE int context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);
    int mount = -1;

    if (context >= 0 && !configure(context, options, err))
        return -1;
    if (context >= 0 && syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        mount = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, attributes);
    if (mount < 0)
        error_errno(err, "create a %s file system", type);
    return mount;
}

bool mount_fd_reconfigure(int mount, const char *options, struct error *err)
{
    AUTO_CLOSE int context =
        (int)syscall(SYS_fspick, mount, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);

    if (context < 0)
        return error_errno(err, "open the file system");
    return configure(context, options, err) &&
           (syscall(SYS_fsconfig, context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) == 0 ||
            error_errno(err, "change the file system"));
}

static bool change(int mount, unsigned depth, struct mount_attr how)
{
    return syscall(SYS_mount_setattr, mount, "", AT_EMPTY_PATH | depth, &how, sizeof(how)) == 0;
}

static int copy(int fd, unsigned depth, struct mount_attr how, struct error *err)
{
    unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | depth;
    AUTO_CLOSE int mount = (int)syscall(SYS_open_tree, fd, "", flags);

    if (mount < 0 || !change(mount, depth, how)) {
        error_errno(err, "copy the mount");
        return -1;
    }
    return fd_take(&mount);
}

int mount_fd_copy(int fd, unsigned attributes, struct error *err)
{
    struct mount_attr how = {.attr_set = attributes, .propagation = MS_PRIVATE};

    return copy(fd, AT_RECURSIVE, how, err);
}

int mount_fd_copy_writable(int fd, struct error *err)
{
    return copy(fd, 0, (struct mount_attr){.attr_clr = MOUNT_ATTR_RDONLY}, err);
}

bool mount_fd_map_ids(int mount, int user_namespace, struct error *err)
{
    struct mount_attr how = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)user_namespace};

    return change(mount, AT_RECURSIVE, how) || error_errno(err, "idmap the mount");
}

bool mount_fd_seal(int mount, struct error *err)
{
    return change(mount, 0, (struct mount_attr){.attr_set = MOUNT_ATTR_RDONLY}) ||
           error_errno(err, "make the mount read-only");
}

bool mount_fd_unseal(int mount, struct error *err)
{
    return change(mount, 0, (struct mount_attr){.attr_clr = MOUNT_ATTR_RDONLY}) ||
           error_errno(err, "make the mount writable");
}

bool mount_fd_attach(int mount, int target, struct error *err)
{
    unsigned flags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;

    return syscall(SYS_move_mount, mount, "", target, "", flags) == 0 ||
           error_errno(err, "attach the mount");
}

bool mount_fd_detach(int mount, struct error *err)
{
    return (fchdir(mount) == 0 && syscall(SYS_umount2, ".", UNMOUNT_DETACH) == 0 &&
            chdir("/") == 0) ||
           error_errno(err, "detach the mount");
}

int mount_fd_new_root(struct error *err)
{
    AUTO_CLOSE int host = open("/", O_PATH | O_CLOEXEC);

    if (host < 0 || !change(host, AT_RECURSIVE, (struct mount_attr){.propagation = MS_PRIVATE})) {
        error_errno(err, "make the host's mounts private");
        return -1;
    }

    AUTO_CLOSE int root = mount_fd_create("tmpfs", "mode=755,size=1m", MOUNT_INERT, err);
    return root >= 0 && mount_fd_attach(root, host, err) ? fd_take(&root) : -1;
}

bool mount_fd_enter_root(int root, struct error *err)
{
    if (!mount_fd_seal(root, err))
        return false;
    /* Pivoting onto "." stacks the old root on the new one, and so needs no spare directory. */
    if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0)
        return error_errno(err, "pivot_root");
    if (syscall(SYS_umount2, ".", UNMOUNT_DETACH) < 0 || chdir("/") < 0)
        return error_errno(err, "detach the host's mounts");
    return true;
}
