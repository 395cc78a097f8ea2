#include "kernel-shim/confine/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel-shim/confine/privileges.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/ipc/jail_plan.h"

bool identity_check(uid_t host_id, struct error *err)
{
    if (geteuid() == 0 && host_id == 0)
        return error_set(err, ERROR_INVALID, "root must name a host id for kernels to run as");
    if (geteuid() != 0 && host_id != 0)
        return error_set(err, ERROR_INVALID, "only root may choose a host id");
    return true;
}

static bool leave_root(uid_t host_id, struct error *err)
{
    if (setgroups(0, NULL) == 0 && setresgid(host_id, host_id, host_id) == 0 &&
        setresuid(host_id, host_id, host_id) == 0)
        return true;
    if (errno == EINVAL) {
        return error_set(err, ERROR_FAILED,
                         "host id %u does not exist in this container: choose one that "
                         "/proc/self/uid_map covers, or run cellblock as an ordinary user",
                         host_id);
    }
    return error_errno(err, "become host user %u", host_id);
}

/* With CAP_SYS_ADMIN in hand, a ban on unprivileged user namespaces does not apply. */
static bool leave_root_as_admin(uid_t host_id, struct error *err)
{
    if (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0)
        return error_errno(err, "keep capabilities");
    return leave_root(host_id, err) && privileges_keep_only_admin(err);
}

static bool write_setting(const char *proc_dir, const char *name, const char *text,
                          struct error *err)
{
    AUTO_FREE char *path = alloc_format("%s/%s", proc_dir, name);

    return file_write(path, text, err);
}

static bool write_maps(const char *proc_dir, const char *uids, const char *gids, struct error *err)
{
    return write_setting(proc_dir, "setgroups", "deny", err) &&
           write_setting(proc_dir, "uid_map", uids, err) &&
           write_setting(proc_dir, "gid_map", gids, err);
}

bool identity_map(const char *proc_dir, uid_t inner_uid, gid_t inner_gid, uid_t outer_uid,
                  gid_t outer_gid, struct error *err)
{
    AUTO_FREE char *uids = alloc_format("%u %u 1", inner_uid, outer_uid);
    AUTO_FREE char *gids = alloc_format("%u %u 1", inner_gid, outer_gid);

    return write_maps(proc_dir, uids, gids, err);
}

static bool create(int others, struct error *err)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();

    if (unshare(CLONE_NEWUSER | others) < 0)
        return error_errno(err, "create a user namespace");
    /* Only a dumpable process may write its own maps, or be joined by its own user. */
    if (prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
        return error_errno(err, "become dumpable");
    return identity_map("/proc/self", JAIL_UID, JAIL_GID, uid, gid, err);
}

bool identity_create(uid_t host_id, const struct nest *nest, int others, struct error *err)
{
    if (!identity_check(host_id, err))
        return false;
    if (nest)
        return identity_join(nest, 0, err) && create(others, err);
    return (host_id == 0 || leave_root_as_admin(host_id, err)) && create(others, err);
}

bool identity_join(const struct nest *nest, int others, struct error *err)
{
    uid_t id = nest->inner_id;

    /* The owner of a namespace needs no capability to enter it, or any within it. */
    if (nest->owner_id != 0 && !leave_root(nest->owner_id, err))
        return false;
    if (setns(nest->fd, CLONE_NEWUSER | others) < 0)
        return error_errno(err, "join the session's namespaces");
    if (setresgid(id, id, id) < 0 || setresuid(id, id, id) < 0)
        return error_set(err, ERROR_INVALID, "that process is not in a session's namespaces");
    return true;
}

/* Only a process that is still root may map more than one id. It waits for `start` to close. */
static _Noreturn void map_parent(int start, uid_t first_id, uid_t count)
{
    AUTO_FREE char *directory = alloc_format("/proc/%d", getppid());
    AUTO_FREE char *ids = alloc_format("%u %u %u", JAIL_UID, first_id, count);
    struct error err;
    char byte;

    _exit(read(start, &byte, 1) == 0 && write_maps(directory, ids, ids, &err) ? 0 : 1);
}

static bool create_for_range(uid_t first_id, uid_t count, struct error *err)
{
    int start[2];
    int status = 1;
    pid_t mapper = pipe2(start, O_CLOEXEC) < 0 ? -1 : fork();

    if (mapper < 0)
        return error_errno(err, "start a process");
    close(start[mapper == 0]);
    if (mapper == 0)
        map_parent(start[0], first_id, count);

    bool is_made = leave_root_as_admin(first_id, err) &&
                   (unshare(CLONE_NEWUSER) == 0 || error_errno(err, "create a user namespace"));
    close(start[1]);
    waitpid(mapper, &status, 0);
    return is_made && (status == 0 || error_set(err, ERROR_FAILED, "map the range of ids"));
}

int identity_create_outer(uid_t first_id, uid_t count, struct error *err)
{
    if (!(first_id == 0 ? create(0, err) : create_for_range(first_id, count, err)))
        return -1;

    AUTO_CLOSE int outer = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC);

    /* Some hosts let root make a user namespace, but let nobody nest one or use it. */
    if (outer < 0 || unshare(CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNS) < 0) {
        error_errno(err, "nest a user namespace");
        return -1;
    }
    return fd_take(&outer);
}
