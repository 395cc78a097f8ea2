#pragma once

#include <sys/stat.h>

#include "protocol/ipc/jail_plan.h"

/* When the gateway is root, kernels run as a host id that owns nothing. This makes a mount's files
 * theirs. Starts as {.host_id = ..., .map = -1}; with a `host_id` of 0 there is nothing to do. */
struct ownership {
    uid_t host_id;
    int map; /* the last user namespace used, which shows `uid` and `gid` as `host_id` */
    uid_t uid;
    gid_t gid;
};

/* `mount` is a detached copy of `wanted->host`, and `top` describes that file. */
bool ownership_grant(struct ownership *ownership, int mount, const struct jail_mount *wanted,
                     const struct stat *top, struct error *err);

void ownership_clear(struct ownership *ownership);
