#include "sessions/sandbox/limits/quota.h"

#include <fcntl.h>
#include <linux/dqblk_xfs.h>
#include <linux/fs.h>
#include <linux/quota.h>
#include <sodium.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "protocol/base/fd.h"
#include "sessions/workspace/public.h"

enum {
    /* Far above the numbers that operators write in /etc/projects. */
    FIRST_PROJECT = 0x63000000,
    PROJECT_COUNT = 1 << 24,
    CHOICE_ATTEMPTS = 16,
};

static bool control(int fd, unsigned command, uint32_t project, void *data)
{
    return syscall(SYS_quotactl_fd, fd, QCMD(command, PRJQUOTA), project, data) == 0;
}

static bool set_limit(int fd, uint32_t project, int64_t bytes)
{
    struct if_dqblk limit = {.dqb_bhardlimit = (uint64_t)bytes / QIF_DQBLKSIZE,
                             .dqb_ihardlimit = (uint64_t)bytes / DISK_ENTRY_BYTES,
                             .dqb_valid = QIF_LIMITS};

    return control(fd, Q_SETQUOTA, project, &limit);
}

bool quota_is_available(int fd, struct error *err)
{
    struct fs_quota_statv state = {.qs_version = FS_QSTATV_VERSION1};

    if (!control(fd, Q_XGETQSTATV, 0, &state) || !(state.qs_flags & FS_QUOTA_PDQ_ENFD))
        return error_set(err, ERROR_FAILED, "the state directory has no project quotas");

    /* The number just below ours is never given out, so this changes nothing. */
    return set_limit(fd, FIRST_PROJECT - 1, 0) ||
           error_set(err, ERROR_FORBIDDEN, "only the host's root may set project quotas");
}

/* At random, because other gateways may use the same file system. */
static bool choose_project(int fd, uint32_t *project, struct error *err)
{
    for (int i = 0; i < CHOICE_ATTEMPTS; i++) {
        struct if_dqblk known = {0};

        *project = FIRST_PROJECT + randombytes_uniform(PROJECT_COUNT);
        control(fd, Q_GETQUOTA, *project, &known);
        if (known.dqb_curinodes == 0 && known.dqb_bhardlimit == 0)
            return true;
    }
    return error_set(err, ERROR_UNAVAILABLE, "found no unused number for a project quota");
}

bool quota_impose(int directory_fd, const char *name, int64_t bytes, uint32_t *project,
                  struct error *err)
{
    AUTO_CLOSE int fd = openat(directory_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct fsxattr attributes;

    if (fd < 0 || ioctl(fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return error_errno(err, "read the workspace's project");
    *project = attributes.fsx_projid;
    if (*project - FIRST_PROJECT >= PROJECT_COUNT && !choose_project(fd, project, err))
        return false;
    attributes.fsx_projid = *project;
    attributes.fsx_xflags |= FS_XFLAG_PROJINHERIT;
    if (ioctl(fd, FS_IOC_FSSETXATTR, &attributes) < 0 || !set_limit(fd, *project, bytes))
        return error_errno(err, "set the workspace's quota");
    return true;
}

bool quota_extend(const char *path, uint32_t project, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct fsxattr attributes;

    if (fd < 0 || ioctl(fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return error_errno(err, "read a view's project");
    attributes.fsx_projid = project;
    attributes.fsx_xflags |= FS_XFLAG_PROJINHERIT;
    return ioctl(fd, FS_IOC_FSSETXATTR, &attributes) == 0 || error_errno(err, "set a view's quota");
}

static bool find_project(int directory_fd, const char *name, uint32_t *project)
{
    AUTO_CLOSE int fd = openat(directory_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct fsxattr attributes;

    if (fd < 0 || ioctl(fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return false;
    *project = attributes.fsx_projid;
    return *project - FIRST_PROJECT < PROJECT_COUNT;
}

void quota_lift(int directory_fd, const char *name)
{
    uint32_t project;

    if (find_project(directory_fd, name, &project))
        set_limit(directory_fd, project, 0);
}

int64_t quota_limit_bytes(int directory_fd, const char *name)
{
    struct if_dqblk known = {0};
    uint32_t project;

    if (find_project(directory_fd, name, &project))
        control(directory_fd, Q_GETQUOTA, project, &known);
    return (int64_t)known.dqb_bhardlimit * QIF_DQBLKSIZE;
}

int64_t quota_used_bytes(int fd, uint32_t project)
{
    struct if_dqblk known = {0};

    control(fd, Q_GETQUOTA, project, &known);
    return (int64_t)known.dqb_curspace;
}
