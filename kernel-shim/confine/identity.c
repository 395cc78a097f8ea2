#include "kernel-shim/confine/identity.h"

#include <errno.h>
#include <grp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "kernel-shim/confine/privileges.h"
#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/jail_plan.h"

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

bool identity_map(const char *proc_dir, uid_t inner_uid, gid_t inner_gid, uid_t outer_uid,
                  gid_t outer_gid, struct error *err)
{
    AUTO_FREE char *uids = alloc_format("%u %u 1", inner_uid, outer_uid);
    AUTO_FREE char *gids = alloc_format("%u %u 1", inner_gid, outer_gid);

    return write_setting(proc_dir, "setgroups", "deny", err) &&
           write_setting(proc_dir, "uid_map", uids, err) &&
           write_setting(proc_dir, "gid_map", gids, err);
}

bool identity_create(uid_t host_id, int others, struct error *err)
{
    if (!identity_check(host_id, err) || (host_id != 0 && !leave_root_as_admin(host_id, err)))
        return false;

    uid_t uid = geteuid();
    gid_t gid = getegid();

    if (unshare(CLONE_NEWUSER | others) < 0)
        return error_errno(err, "create a user namespace");
    /* Only a dumpable process may write its own maps, or be joined by its own user. */
    if (prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
        return error_errno(err, "become dumpable");
    return identity_map("/proc/self", JAIL_UID, JAIL_GID, uid, gid, err);
}

bool identity_join(uid_t host_id, int pidfd, int others, struct error *err)
{
    /* `host_id` owns the namespace, and an owner needs no capability to enter. */
    if (host_id != 0 && !leave_root(host_id, err))
        return false;
    if (setns(pidfd, CLONE_NEWUSER | others) < 0)
        return error_errno(err, "join the session's namespaces");
    if (geteuid() != JAIL_UID || getegid() != JAIL_GID)
        return error_set(err, ERROR_INVALID, "that process is not in a session's namespaces");
    return true;
}
