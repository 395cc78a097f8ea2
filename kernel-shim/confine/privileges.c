#include "kernel-shim/confine/privileges.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* `mask` covers the first 32 capabilities. Emptying the inheritable set empties the ambient. */
static bool keep_capabilities(uint32_t mask, uint32_t inheritable, struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0};

    if (syscall(SYS_capget, &header, held) < 0)
        return error_errno(err, "read capabilities");

    uint32_t kept = held[0].permitted & mask;
    struct __user_cap_data_struct wanted[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = kept, .permitted = kept, .inheritable = inheritable}};

    return syscall(SYS_capset, &header, wanted) == 0 || error_errno(err, "set capabilities");
}

bool privileges_keep_only_admin(struct error *err)
{
    return keep_capabilities(1U << CAP_SYS_ADMIN, 0, err);
}

bool privileges_limit(int resource, uint64_t value, struct error *err)
{
    struct rlimit limit;

    if (value == 0)
        return true;
    if (getrlimit((__rlimit_resource_t)resource, &limit) < 0)
        return error_errno(err, "read a resource limit");
    if (value < limit.rlim_max)
        limit.rlim_max = value;
    limit.rlim_cur = limit.rlim_max;
    return setrlimit((__rlimit_resource_t)resource, &limit) == 0 ||
           error_errno(err, "set a resource limit");
}

static bool drop_all_but(uint32_t mask, uint32_t inheritable, struct error *err)
{
    unsigned long capability = 0;

    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
    if (errno != EINVAL || capability == 0)
        return error_errno(err, "empty the bounding set");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, "forbid new privileges");
    /* One byte is too little for a core file and, unlike zero, also stops the host's crash
     * handler from being run. */
    return keep_capabilities(mask, inheritable, err) && privileges_limit(RLIMIT_CORE, 1, err);
}

bool privileges_drop(struct error *err)
{
    return drop_all_but(0, 0, err);
}

bool privileges_drop_all_but(uint32_t mask, struct error *err)
{
    return drop_all_but(mask, 0, err);
}

bool privileges_pass_on(uint32_t mask, struct error *err)
{
    /* A capability becomes inheritable only while the bounding set still has it. */
    if (!keep_capabilities(UINT32_MAX, mask, err) || !drop_all_but(mask, mask, err))
        return false;
    for (unsigned long capability = 0; capability < 32; capability++) {
        if ((mask >> capability & 1) &&
            prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) < 0)
            return error_errno(err, "keep capabilities");
    }
    return true;
}
