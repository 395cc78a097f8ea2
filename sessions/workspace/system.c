#include "sessions/workspace/system.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/path.h"
#include "sessions/workspace/beneath.h"

void system_add_mount(const struct system_access *access, struct jail_mounts *mounts)
{
    if (access->open_root)
        jail_mounts_add(mounts, JAIL_MOUNT_READ_WRITE, "", "/");
}

bool system_is(const struct jail_mount *mount)
{
    return mount && mount->host[0] == '\0';
}

int system_open(int directory_fd, const char *path, int flags)
{
    AUTO_CLOSE int fd = beneath_open_across(directory_fd, path, flags);
    struct statfs system;

    if (fd < 0 || fstatfs(fd, &system) < 0)
        return -1;
    if (system.f_type != PROC_SUPER_MAGIC)
        return fd_take(&fd);
    fd_close(&fd);
    errno = EACCES;
    return -1;
}

static struct statx look_at(int directory_fd, const char *path)
{
    struct statx info = {0};

    statx(directory_fd, path, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_MNT_ID | STATX_TYPE,
          &info);
    return info;
}

bool system_may_change(int root_fd, const char *parent, int parent_fd, const char *name,
                       bool takes_away)
{
    const char *inner = parent + strspn(parent, "/");
    AUTO_FREE char *top = path_beneath("/dev/shm", parent)
                              ? alloc_string("dev/shm")
                              : alloc_substring(inner, strcspn(inner, "/"));
    struct statx here = look_at(parent_fd, "");
    struct statx named = look_at(parent_fd, name);

    if (!(here.stx_mask & STATX_MNT_ID) || here.stx_mnt_id != look_at(root_fd, top).stx_mnt_id) {
        errno = EROFS;
        return false;
    }
    errno = EBUSY;
    return !(named.stx_attributes & STATX_ATTR_MOUNT_ROOT) ||
           (!takes_away && S_ISDIR(named.stx_mode));
}

static struct statfs measure(int root_fd, const char *path)
{
    AUTO_CLOSE int fd = beneath_open_across(root_fd, path, O_PATH);
    struct statfs use;

    return fstatfs(fd, &use) == 0 && use.f_type == TMPFS_MAGIC ? use : (struct statfs){0};
}

bool system_check_room(int root_fd, int64_t more_bytes, struct error *err)
{
    static const char *const places[] = {"dev/shm", "tmp", ""};
    int64_t limit_bytes = 0;
    int64_t used_bytes = 0;

    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        struct statfs use = measure(root_fd, places[i]);

        limit_bytes = MAX(limit_bytes, (int64_t)use.f_blocks * use.f_bsize);
        used_bytes += (int64_t)(use.f_blocks - use.f_bfree) * use.f_bsize;
    }
    return used_bytes + more_bytes <= limit_bytes ||
           error_set(err, ERROR_NO_SPACE,
                     "outside " JAIL_HOME " files take memory, and may have %lld MiB (half of "
                     "memory_mb); put this one in " JAIL_HOME,
                     (long long)(limit_bytes / (int64_t)MIB));
}
