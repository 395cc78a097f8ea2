#include "sessions/workspace/acting.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "protocol/base/alloc.h"

/* The system calls are made directly, since the C library would repeat some in every thread. */

static _Thread_local struct {
    bool is_acting;
    struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];
    gid_t *groups;
    int group_count;
} own;

static bool call_on_capabilities(long number, struct __user_cap_data_struct *capabilities)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};

    return syscall(number, &header, capabilities) == 0;
}

/* Where a user namespace forbids it, a jail keeps the groups too. */
static bool leave_groups(void)
{
    int count = getgroups(0, NULL);

    if (count <= 0)
        return count == 0;
    own.groups = alloc_resize(NULL, (size_t)count, sizeof(*own.groups));
    own.group_count = getgroups(count, own.groups);
    return own.group_count >= 0 && (syscall(SYS_setgroups, 0, NULL) == 0 || errno == EPERM);
}

/* Each call reports only the id that was in force before it. */
static bool take_ids(uid_t uid, gid_t gid)
{
    setfsgid(gid);
    setfsuid(uid);
    errno = EPERM;
    return (gid_t)setfsgid(gid) == gid && (uid_t)setfsuid(uid) == uid;
}

static bool set_capabilities_aside(void)
{
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3];

    for (size_t i = 0; i < ARRAY_LEN(none); i++) {
        none[i] = own.capabilities[i];
        none[i].effective = 0;
    }
    return call_on_capabilities(SYS_capset, none);
}

bool acting_begin(const struct stat *owner)
{
    acting_end();
    if (geteuid() != 0)
        return true;
    if (!call_on_capabilities(SYS_capget, own.capabilities))
        return false;
    own.is_acting = true;
    if (leave_groups() && take_ids(owner->st_uid, owner->st_gid) && set_capabilities_aside())
        return true;
    acting_end();
    return false;
}

void acting_end(void)
{
    int errnum = errno;

    if (!own.is_acting)
        return;

    /* The thread goes on to other work, which must not meet half of another's identity. */
    if (!take_ids(geteuid(), getegid()) || !call_on_capabilities(SYS_capset, own.capabilities))
        abort();
    if (own.group_count > 0)
        syscall(SYS_setgroups, own.group_count, own.groups);
    free(TAKE(own.groups));
    own.group_count = 0;
    own.is_acting = false;
    errno = errnum;
}
