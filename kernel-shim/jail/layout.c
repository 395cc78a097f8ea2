#include "kernel-shim/jail/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "kernel-shim/confine/mount_fd.h"
#include "kernel-shim/jail/python_site.h"
#include "kernel-shim/jail/rootfs.h"
#include "kernel-shim/jail/scripts.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/ipc/jail_plan.h"

#define EMPTY_DIRECTORY "/run/empty"
#define EMPTY_FILE "/run/empty-file"

enum {
    DEFAULT_TMP_BYTES = 64 * MIB,
    RUN_DIR_BYTES = 4 * MIB,
    BYTES_PER_INODE = 4 * KIB, /* inodes are memory that a tmpfs leaves out of its size */
    SPARE_INODES = 64,
};

struct entry {
    const char *path;
    const char *text;
};

_Static_assert(JAIL_UID == 1000 && JAIL_GID == 1000, "passwd and group spell these out");

static const struct entry files[] = {
    {"/etc/passwd",
     "root:x:0:0:root:/root:/usr/sbin/nologin\n" JAIL_USER ":x:1000:1000::" JAIL_HOME ":/bin/bash\n"
     "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"},
    {"/etc/group", "root:x:0:\n" JAIL_USER ":x:1000:\nnogroup:x:65534:\n"},
    {"/etc/hostname", LAYOUT_HOSTNAME "\n"},
    {"/etc/hosts", "127.0.0.1 localhost\n127.0.1.1 " LAYOUT_HOSTNAME "\n::1 ip6-localhost\n"},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n"},
    {"/etc/resolv.conf", ""},
    {EMPTY_FILE, ""},
};

static const struct entry links[] = {
    {"/dev/fd", "/proc/self/fd"},       {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"},
    {"/dev/ptmx", "pts/ptmx"},          {"/etc/mtab", "/proc/mounts"},
};

static const char *const own_directories[] = {"/dev",  "/etc", "/home", "/proc",
                                              "/root", "/run", "/sys",  "/tmp"};

static const char *const pinned_directories[] = {"/dev", "/home", "/proc", "/run", "/sys"};

_Static_assert(ARRAY_LEN(pinned_directories) == ARRAY_LEN((struct layout_pins){0}.mounts),
               "one each");

static const char *const hidden_proc_files[] = {
    "/proc/cmdline", "/proc/config.gz",   "/proc/interrupts",    "/proc/kallsyms",
    "/proc/kcore",   "/proc/key-users",   "/proc/keys",          "/proc/latency_stats",
    "/proc/modules", "/proc/sched_debug", "/proc/sysrq-trigger", "/proc/timer_list",
    "/proc/swaps",   "/proc/cgroups",
};

static const char *const hidden_proc_directories[] = {
    "/proc/acpi", "/proc/asound", "/proc/bus",  "/proc/driver",
    "/proc/fs",   "/proc/irq",    "/proc/scsi",
};

/* Linux counts these per host user, and sessions may share one. The paths are within /proc. */
static const struct entry quotas[] = {
    {"sys/user/max_inotify_instances", "16"},
    {"sys/user/max_inotify_watches", "8192"},
};

static bool has_entry(const struct entry *entries, size_t count, const char *path)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(entries[i].path, path) == 0)
            return true;
    }
    return false;
}

bool layout_provides(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(own_directories); i++) {
        if (strcmp(own_directories[i], path) == 0)
            return true;
    }
    return has_entry(files, ARRAY_LEN(files), path) || has_entry(links, ARRAY_LEN(links), path);
}

bool layout_is_pinned(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(pinned_directories); i++) {
        if (strcmp(pinned_directories[i], path) == 0)
            return true;
    }
    return false;
}

bool layout_pin(int root, struct layout_pins *pins, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(pinned_directories); i++) {
        const char *name = pinned_directories[i] + 1;
        AUTO_CLOSE int directory =
            mkdirat(root, name, 0755) < 0 ? -1 : openat(root, name, O_PATH | O_CLOEXEC);

        if (directory < 0)
            return error_errno(err, "create /%s", name);
        pins->mounts[i] = mount_fd_copy_writable(directory, err);
        if (pins->mounts[i] < 0 || !mount_fd_attach(pins->mounts[i], directory, err))
            return false;
    }
    return true;
}

bool layout_seal_pins(struct layout_pins *pins, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(pins->mounts); i++) {
        AUTO_CLOSE int mount = fd_take(&pins->mounts[i]);

        if (!mount_fd_seal(mount, err))
            return false;
    }
    return true;
}

bool layout_is_unsealed(int root)
{
    struct statvfs system;

    return fstatvfs(root, &system) == 0 && !(system.f_flag & ST_RDONLY);
}

static bool add_scratch(int root, const char *path, mode_t mode, int64_t bytes, struct error *err)
{
    AUTO_FREE char *options = alloc_format("mode=%o,size=%" PRId64 ",nr_inodes=%" PRId64, mode,
                                           bytes, bytes / BYTES_PER_INODE + SPARE_INODES);

    return rootfs_add_file_system(root, path, "tmpfs", options, MOUNT_INERT, err);
}

static bool resize_scratch(int root, const char *path, int64_t bytes, struct error *err)
{
    AUTO_CLOSE int mount = openat(root, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct statfs use;

    if (mount < 0 || fstatfs(mount, &use) < 0)
        return error_errno(err, "open /%s", path);

    int64_t used_bytes = (int64_t)(use.f_blocks - use.f_bfree) * use.f_bsize;
    int64_t inodes = MAX(bytes / BYTES_PER_INODE, (int64_t)(use.f_files - use.f_ffree));
    AUTO_FREE char *options = alloc_format("size=%" PRId64 ",nr_inodes=%" PRId64,
                                           MAX(bytes, used_bytes), inodes + SPARE_INODES);

    /* A profile may have mounted a directory of the host there, which is not ours to change. */
    return use.f_type != TMPFS_MAGIC || mount_fd_reconfigure(mount, options, err) ||
           err->errnum == EPERM || error_wrap(err, "resize /%s", path);
}

bool layout_resize(int root, int64_t tmp_bytes, struct error *err)
{
    return tmp_bytes == 0 ||
           (resize_scratch(root, "tmp", tmp_bytes, err) &&
            resize_scratch(root, "dev/shm", tmp_bytes, err) &&
            (!layout_is_unsealed(root) || resize_scratch(root, ".", tmp_bytes, err)));
}

bool layout_widen(int root, int64_t bytes, struct error *err)
{
    struct statx run;
    struct stat top;

    if (statx(root, "run", AT_SYMLINK_NOFOLLOW, 0, &run) < 0 || fstat(root, &top) < 0 ||
        top.st_dev != makedev(run.stx_dev_major, run.stx_dev_minor) ||
        !(run.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return error_set(err, ERROR_UNSUPPORTED,
                         "an older release built this jail: stop the session and resume it");
    return resize_scratch(root, ".", bytes > 0 ? bytes : DEFAULT_TMP_BYTES, err);
}

bool layout_fill(int root, int64_t tmp_bytes, struct error *err)
{
    /* To tmpfs, zero would mean no limit. */
    int64_t bytes = tmp_bytes > 0 ? tmp_bytes : DEFAULT_TMP_BYTES;

    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        if (!rootfs_add_file(root, files[i].path, files[i].text, err))
            return false;
    }
    for (size_t i = 0; i < ARRAY_LEN(links); i++) {
        if (!rootfs_add_link(root, links[i].path, links[i].text, err))
            return false;
    }
    return python_site_fill(root, err) && scripts_fill(root, err) &&
           rootfs_add_directory(root, JAIL_HOME, err) &&
           rootfs_add_directory(root, EMPTY_DIRECTORY, err) &&
           add_scratch(root, "/tmp", 01777, bytes, err) &&
           add_scratch(root, "/dev/shm", 01777, bytes, err) &&
           add_scratch(root, JAIL_RUN_DIR, 0700, RUN_DIR_BYTES, err) &&
           rootfs_add_file_system(root, "/dev/pts", "devpts", "ptmxmode=0666,mode=0600,max=64",
                                  MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC, err);
}

static bool set_quotas(int proc, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(quotas); i++) {
        AUTO_CLOSE int fd = openat(proc, quotas[i].path, O_WRONLY | O_CLOEXEC);

        /* A kernel built without the feature has no such file. */
        if (fd >= 0 && !fd_write_all(fd, bytes_of(quotas[i].text), err))
            return error_wrap(err, "%s", quotas[i].path);
    }
    return true;
}

static bool cover_all(int root, const char *const paths[], size_t count, const char *source,
                      struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (!rootfs_cover(root, paths[i], source, err))
            return false;
    }
    return true;
}

/* In a user namespace, Linux mounts a /proc only with the access-time flags of the host's. */
static unsigned proc_attributes(int borrowed)
{
    struct statvfs host = {.f_flag = ST_RELATIME};
    unsigned attributes = MOUNT_INERT | MOUNT_ATTR_NOEXEC;

    fstatvfs(borrowed, &host);
    if (host.f_flag & ST_NODIRATIME)
        attributes |= MOUNT_ATTR_NODIRATIME;
    if (host.f_flag & ST_NOATIME)
        return attributes | MOUNT_ATTR_NOATIME;
    return attributes | (host.f_flag & ST_RELATIME ? MOUNT_ATTR_RELATIME : MOUNT_ATTR_STRICTATIME);
}

bool layout_borrow_proc(int root, struct error *err)
{
    AUTO_CLOSE int host = open("/proc", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int copy = mount_fd_copy(host, 0, err);

    return copy >= 0 && rootfs_add_mount(root, "/proc", copy, err);
}

bool layout_mount_proc(int root, struct error *err)
{
    AUTO_CLOSE int borrowed = openat(root, "proc", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int proc = mount_fd_create("proc", NULL, proc_attributes(borrowed), err);

    return proc >= 0 && mount_fd_detach(borrowed, err) &&
           rootfs_add_mount(root, "/proc", proc, err) && set_quotas(proc, err) &&
           rootfs_cover(root, "/proc/sys", "/proc/sys", err) &&
           cover_all(root, hidden_proc_files, ARRAY_LEN(hidden_proc_files), EMPTY_FILE, err) &&
           cover_all(root, hidden_proc_directories, ARRAY_LEN(hidden_proc_directories),
                     EMPTY_DIRECTORY, err);
}
