#include "kernel-shim/guest/root.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "kernel-shim/confine/mount_fd.h"
#include "kernel-shim/guest/devices.h"
#include "kernel-shim/init/packets.h"
#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/path.h"
#include "protocol/ipc/jail_plan.h"

#define OWNED "uid=1000,gid=1000"

_Static_assert(JAIL_UID == 1000 && JAIL_GID == 1000, "OWNED spells these out");

static const struct {
    const char *name;
    unsigned major, minor;
} nodes[] = {{"null", 1, 3},   {"zero", 1, 5},    {"full", 1, 7},
             {"random", 1, 8}, {"urandom", 1, 9}, {"tty", 5, 0}};

static const char *const links[][2] = {
    {"/fd", "/proc/self/fd"},       {"/stdin", "/proc/self/fd/0"}, {"/stdout", "/proc/self/fd/1"},
    {"/stderr", "/proc/self/fd/2"}, {"/ptmx", "pts/ptmx"},
};

/* These hide what the host has there. */
static const char *const own_directories[] = {"/tmp", "/dev/shm", JAIL_RUN_DIR};

static int open_within(int top, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)(O_PATH | O_NOFOLLOW | O_CLOEXEC | flags),
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};

    return (int)syscall(SYS_openat2, top, path, &how, sizeof(how));
}

/* Each of the host's mounts becomes one here when it is first opened as a directory. What was
 * mounted beneath it before that would be hidden. */
static int reach(int top, const char *path)
{
    int directory = open_within(top, path, O_DIRECTORY);

    return directory >= 0 ? directory : open_within(top, path, 0);
}

static bool place(const struct guest_root *root, const char *path, int mount, struct error *err)
{
    AUTO_CLOSE int reached = reach(root->top, path);

    return mount >= 0 && rootfs_add_mount(root->top, path, mount, err);
}

static bool add_own(const struct guest_root *root, const char *path, const char *type,
                    const char *options, unsigned attributes, struct error *err)
{
    AUTO_CLOSE int mount = mount_fd_create(type, options, attributes, err);

    return place(root, path, mount, err);
}

static bool fill_devices(int dev, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(nodes); i++) {
        if (mknodat(dev, nodes[i].name, S_IFCHR, makedev(nodes[i].major, nodes[i].minor)) < 0 ||
            fchmodat(dev, nodes[i].name, 0666, 0) < 0)
            return error_errno(err, "make /dev/%s", nodes[i].name);
    }
    for (size_t i = 0; i < ARRAY_LEN(links); i++) {
        if (!rootfs_add_link(dev, links[i][0], links[i][1], err))
            return false;
    }
    return true;
}

static int mount_share(const char *tag, const char *path, unsigned attributes, struct error *err)
{
    AUTO_CLOSE int first_root = open("/", O_PATH | O_CLOEXEC);
    AUTO_FREE char *options = alloc_format("source=%s", tag);
    AUTO_CLOSE int share = mount_fd_create("virtiofs", options, attributes, err);

    return share >= 0 && rootfs_add_mount(first_root, path, share, err) ? fd_take(&share) : -1;
}

bool guest_root_build(struct guest_root *root, int64_t tmp_bytes, struct error *err)
{
    AUTO_FREE char *scratch = alloc_format("mode=1777,size=%" PRId64 "," OWNED, tmp_bytes);
    AUTO_CLOSE int dev = mount_fd_create("tmpfs", "mode=755", MOUNT_ATTR_NOSUID, err);
    unsigned bare = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC;

    return dev >= 0 &&
           (root->top = mount_share(DEVICES_FIXED_TAG, "/session", MOUNT_SEALED, err)) >= 0 &&
           (root->fixed = mount_share(DEVICES_FIXED_TAG, "/fixed", MOUNT_SEALED, err)) >= 0 &&
           (root->live = mount_share(DEVICES_LIVE_TAG, "/live", MOUNT_INERT, err)) >= 0 &&
           fill_devices(dev, err) && place(root, "/dev", dev, err) &&
           add_own(root, "/dev/pts", "devpts", "ptmxmode=0666,mode=0600,max=64", bare, err) &&
           add_own(root, "/dev/shm", "tmpfs", scratch, MOUNT_INERT, err) &&
           add_own(root, "/tmp", "tmpfs", scratch, MOUNT_INERT, err) &&
           add_own(root, JAIL_RUN_DIR, "tmpfs", "mode=700,size=4m," OWNED, MOUNT_INERT, err) &&
           add_own(root, "/sys", "sysfs", NULL, MOUNT_SEALED | bare, err) &&
           mount_fd_seal(dev, err);
}

static bool is_hidden(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(own_directories); i++) {
        if (path_beneath(own_directories[i], path))
            return true;
    }
    return false;
}

static bool is_mounted(const struct guest_root *root, const char *path)
{
    AUTO_CLOSE int fd = reach(root->top, path);
    struct statx info;

    return statx(fd, "", AT_EMPTY_PATH, 0, &info) == 0 &&
           (info.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/* An installation shows through the share that it lies in, unless it is hidden. */
static bool add_mount(const struct guest_root *root, const char *path, struct bytes access,
                      struct error *err)
{
    bool is_fixed = json_raw_says(access, "fixed");

    if (is_fixed && (!is_hidden(path) || is_mounted(root, path)))
        return true;

    AUTO_CLOSE int source = reach(is_fixed ? root->fixed : root->live, path);
    if (source < 0)
        return error_errno(err, "open %s", path);

    AUTO_CLOSE int mount =
        mount_fd_copy(source, json_raw_says(access, "rw") ? MOUNT_INERT : MOUNT_SEALED, err);
    return place(root, path, mount, err);
}

bool guest_root_add_mounts(const struct guest_root *root, struct bytes mounts, struct error *err)
{
    for (struct json_raw_cursor each = {.container = mounts}; json_raw_next(&each);) {
        AUTO_FREE char *path = packets_string(each.value, "path");

        if (path && !add_mount(root, path, json_raw_member(each.value, "access"), err))
            return false;
    }
    return true;
}

bool guest_root_enter(const struct guest_root *root, struct error *err)
{
    return add_own(root, "/proc", "proc", NULL, MOUNT_INERT | MOUNT_ATTR_NOEXEC, err) &&
           ((fchdir(root->top) == 0 && chroot(".") == 0) || error_errno(err, "change the root"));
}
