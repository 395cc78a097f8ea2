#pragma once

#include <stdbool.h>

#include "protocol/base/error.h"

/* Why a host refuses to build a jail, and what its operator can do about it. */

/* All false and zero describes a host with nothing known against it. */
struct host_facts {
    int linux_major;
    int linux_minor;
    bool is_root;
    bool lacks_sys_admin;       /* CAP_SYS_ADMIN, which matters for root alone */
    bool no_user_namespaces;    /* user.max_user_namespaces is 0, or Linux was built without */
    bool unprivileged_disabled; /* kernel.unprivileged_userns_clone is 0 */
    bool apparmor_restricts;    /* kernel.apparmor_restrict_unprivileged_userns is 1 */
    bool seccomp_filtered;      /* this process already runs under a filter */
    bool proc_masked;           /* parts of /proc are covered by other mounts */
    bool in_container;
};

struct host_facts host_facts_read(void);

/* The likeliest obstacle and its fix, or NULL if the facts show none. An obstacle may have been
 * lifted for cellblock alone, so ask only after a jail has failed. */
const char *host_diagnose(const struct host_facts *facts);

/* Adds the diagnosis to `err`, if its errno is one that a refusal gives. Returns false. */
bool host_explain(const struct host_facts *facts, struct error *err);
