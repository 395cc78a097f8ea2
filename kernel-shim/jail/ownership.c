#include "kernel-shim/jail/ownership.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel-shim/confine/identity.h"
#include "kernel-shim/confine/mount_fd.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

enum {
    MAX_CHOWN_DEPTH = 128
};

/* A user namespace needs a process to be born with. This one exits at once; until it is reaped,
 * its maps can be written and its namespace opened. */
static bool make_map(struct ownership *ownership, const struct stat *top, struct error *err)
{
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, NULL);

    if (pid == 0)
        _exit(0);
    if (pid < 0)
        return error_errno(err, "create a user namespace");

    AUTO_FREE char *directory = alloc_format("/proc/%d", pid);
    AUTO_FREE char *path = alloc_format("%s/ns/user", directory);
    uid_t id = ownership->host_id;

    fd_close(&ownership->map);
    if (identity_map(directory, top->st_uid, top->st_gid, id, id, err)) {
        ownership->map = open(path, O_RDONLY | O_CLOEXEC);
        ownership->uid = top->st_uid;
        ownership->gid = top->st_gid;
        if (ownership->map < 0)
            error_errno(err, "open %s", path);
    }
    waitpid(pid, NULL, 0);
    return ownership->map >= 0;
}

static bool map_owner(struct ownership *ownership, int mount, const struct stat *top,
                      struct error *err)
{
    bool at_hand =
        ownership->map >= 0 && ownership->uid == top->st_uid && ownership->gid == top->st_gid;

    return (at_hand || make_map(ownership, top, err)) &&
           mount_fd_map_ids(mount, ownership->map, err);
}

/* An earlier jail may have filled the workspace, so this follows no link. The top goes last: once
 * it has changed hands, so has everything else. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_CHOWN_DEPTH
static bool hand_over(int parent, const char *name, uid_t id, int depth, struct error *err)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    bool done = depth < MAX_CHOWN_DEPTH ||
                error_set(err, ERROR_TOO_LARGE, "directories nest over %d deep", MAX_CHOWN_DEPTH);

    for (const struct dirent *entry; done && directory && (entry = readdir(directory));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            done = hand_over(fd, entry->d_name, id, depth + 1, err);
    }
    if (directory)
        closedir(directory);
    else
        fd_close(&fd);
    return done && (fchownat(parent, name, id, id, AT_SYMLINK_NOFOLLOW) == 0 ||
                    error_errno(err, "chown %s", name));
}

static bool is_public(const struct stat *info)
{
    bool searched_or_run = S_ISDIR(info->st_mode) || (info->st_mode & S_IXUSR);
    mode_t needed = S_IROTH | (searched_or_run ? S_IXOTH : 0);

    return (info->st_mode & needed) == needed;
}

bool ownership_grant(struct ownership *ownership, int mount, const struct jail_mount *wanted,
                     const struct stat *top, struct error *err)
{
    if (ownership->host_id == 0 || top->st_uid == ownership->host_id ||
        (wanted->kind == JAIL_MOUNT_PREFIX && is_public(top)) ||
        map_owner(ownership, mount, top, err))
        return true;

    switch (wanted->kind) {
    case JAIL_MOUNT_READ_ONLY:
        return true;
    case JAIL_MOUNT_WORKSPACE:
    case JAIL_MOUNT_VIEW:
    case JAIL_MOUNT_VOLUME:
        return hand_over(mount, ".", ownership->host_id, 0, err);
    case JAIL_MOUNT_PREFIX:
        return error_wrap(err, "make it readable by all, or move it to a file system that has "
                               "idmapped mounts");
    case JAIL_MOUNT_READ_WRITE:
    case JAIL_MOUNT_COW:
        break;
    }
    return error_wrap(err, "as root, a writable mount needs a file system that has idmapped mounts "
                           "(such as ext4, XFS or Btrfs); or run cellblock as the files' owner");
}

void ownership_clear(struct ownership *ownership)
{
    fd_close(&ownership->map);
}
