#include "kernel-shim/jail/rootfs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel-shim/confine/mount_fd.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/path.h"

/* A link at the end of the path is opened as a link; one before that is ELOOP. */
static int look_up(int directory, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS};
    const char *relative = path + strspn(path, "/");

    return (int)syscall(SYS_openat2, directory, *relative ? relative : ".", &how, sizeof(how));
}

static mode_t type_of(int fd)
{
    struct stat info;

    return fstat(fd, &info) == 0 ? info.st_mode & S_IFMT : 0;
}

static const char *last_name(const char *path)
{
    return strrchr(path, '/') + 1;
}

static bool same_file_system(int a, int b)
{
    struct stat first;
    struct stat second;

    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev;
}

static bool make_node(int parent, const char *name, mode_t type)
{
    int result = type == S_IFDIR ? mkdirat(parent, name, 0755) : mknodat(parent, name, 0644, 0);

    return result == 0 || errno == EEXIST;
}

/* A running jail's root is read-only. It is written through a detached copy that the jail never
 * sees. That is done for the root's own tmpfs alone, never for a mount of the host's files. */
static bool create(int root, int parent, const char *path, mode_t type, struct error *err)
{
    if (make_node(parent, last_name(path), type))
        return true;
    if (errno != EROFS || !same_file_system(root, parent))
        return error_errno(err, "create %s", path);

    AUTO_CLOSE int writable = mount_fd_copy_writable(parent, err);
    return writable >= 0 &&
           (make_node(writable, last_name(path), type) || error_errno(err, "create %s", path));
}

static bool check_type(int fd, const char *path, mode_t wanted, struct error *err)
{
    mode_t type = type_of(fd);

    if (type == S_IFLNK) {
        error_set(err, ERROR_FORBIDDEN, "%s is a symbolic link in the jail", path);
        err->errnum = ELOOP;
        return false;
    }
    if ((type == S_IFDIR) != (wanted == S_IFDIR)) {
        return error_set(err, ERROR_CONFLICT, "%s is %s directory in the jail", path,
                         type == S_IFDIR ? "a" : "not a");
    }
    return true;
}

/* Opens the last name of `path` in `parent`, making it first if it is missing. */
static int step_into(int root, int parent, const char *path, mode_t type, struct error *err)
{
    AUTO_CLOSE int fd = look_up(parent, last_name(path));

    if (fd < 0 && errno == ENOENT) {
        if (!create(root, parent, path, type, err))
            return -1;
        fd = look_up(parent, last_name(path));
    }
    if (fd < 0) {
        error_errno(err, "open %s", path);
        return -1;
    }
    return check_type(fd, path, type, err) ? fd_take(&fd) : -1;
}

/* Opens `path` as a directory or a file, making whatever is missing. */
static int reach(int root, const char *path, mode_t type, struct error *err)
{
    AUTO_CLOSE int fd = look_up(root, path);

    if (fd >= 0)
        return check_type(fd, path, type, err) ? fd_take(&fd) : -1;
    fd = look_up(root, "/");
    if (fd < 0)
        error_errno(err, "open the jail's root");
    for (const char *end = path; fd >= 0 && *end;) {
        end = strchrnul(end + 1, '/');

        AUTO_FREE char *so_far = alloc_substring(path, (size_t)(end - path));
        AUTO_CLOSE int parent = fd_take(&fd);
        fd = step_into(root, parent, so_far, *end ? S_IFDIR : type, err);
    }
    return fd_take(&fd);
}

static int reach_parent(int root, const char *path, struct error *err)
{
    AUTO_FREE char *parent = path_parent(path);

    return reach(root, parent, S_IFDIR, err);
}

bool rootfs_add_directory(int root, const char *path, struct error *err)
{
    AUTO_CLOSE int fd = reach(root, path, S_IFDIR, err);

    return fd >= 0;
}

static bool add_file(int root, const char *path, struct bytes content, mode_t mode,
                     struct error *err)
{
    AUTO_CLOSE int parent = reach_parent(root, path, err);

    if (parent < 0)
        return false;

    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    AUTO_CLOSE int fd = openat(parent, last_name(path), flags, mode);
    return fd >= 0 ? fd_write_all(fd, content, err) : error_errno(err, "create %s", path);
}

bool rootfs_add_bytes(int root, const char *path, struct bytes content, struct error *err)
{
    return add_file(root, path, content, 0644, err);
}

bool rootfs_add_program(int root, const char *path, const char *text, struct error *err)
{
    return add_file(root, path, bytes_of(text), 0755, err);
}

int rootfs_reopen_file(int root, const char *path, struct error *err)
{
    AUTO_CLOSE int writable = mount_fd_copy_writable(root, err);
    int fd = writable < 0 ? -1 : openat(writable, path + 1, O_WRONLY | O_TRUNC | O_CLOEXEC);

    if (writable >= 0 && fd < 0)
        error_errno(err, "open %s", path);
    return fd;
}

bool rootfs_rewrite_file(int root, const char *path, const char *text, struct error *err)
{
    AUTO_CLOSE int fd = rootfs_reopen_file(root, path, err);

    return fd >= 0 && fd_write_all(fd, bytes_of(text), err);
}

bool rootfs_add_file(int root, const char *path, const char *text, struct error *err)
{
    return rootfs_add_bytes(root, path, bytes_of(text), err);
}

bool rootfs_add_link(int root, const char *path, const char *target, struct error *err)
{
    AUTO_CLOSE int parent = reach_parent(root, path, err);

    return parent >= 0 && (symlinkat(target, parent, last_name(path)) == 0 ||
                           error_errno(err, "create the link %s", path));
}

bool rootfs_add_mount(int root, const char *path, int mount, struct error *err)
{
    AUTO_CLOSE int target = reach(root, path, type_of(mount), err);

    return (target >= 0 && mount_fd_attach(mount, target, err)) ||
           error_wrap(err, "mount on %s", path);
}

bool rootfs_add_file_system(int root, const char *path, const char *type, const char *options,
                            unsigned attributes, struct error *err)
{
    AUTO_CLOSE int mount = mount_fd_create(type, options, attributes, err);

    return mount >= 0 && rootfs_add_mount(root, path, mount, err);
}

bool rootfs_cover(int root, const char *path, const char *source, struct error *err)
{
    AUTO_CLOSE int target = look_up(root, path);

    if (target < 0)
        return errno == ENOENT || error_errno(err, "open %s", path);

    AUTO_CLOSE int original = look_up(root, source);
    if (original < 0)
        return error_errno(err, "open %s", source);

    AUTO_CLOSE int mount = mount_fd_copy(original, MOUNT_ATTR_RDONLY, err);
    return (mount >= 0 && mount_fd_attach(mount, target, err)) || error_wrap(err, "cover %s", path);
}

bool rootfs_shows(int root, const char *path, int mount)
{
    AUTO_FREE char *nearest = alloc_string(path);
    AUTO_CLOSE int fd = look_up(root, nearest);
    struct statvfs system;
    struct stat there;
    struct stat wanted;

    while (fd < 0 && errno == ELOOP) {
        *strrchr(nearest, '/') = '\0';
        fd = look_up(root, nearest);
    }
    if (fd < 0 || fstat(fd, &there) < 0 || fstat(mount, &wanted) < 0)
        return false;
    if (there.st_dev == wanted.st_dev && there.st_ino == wanted.st_ino)
        return true;
    return S_ISLNK(there.st_mode) && fstatvfs(fd, &system) == 0 && (system.f_flag & ST_RDONLY);
}
