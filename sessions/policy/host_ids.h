#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "protocol/base/error.h"

/* The user and group ids that a gateway running as root lends to its sessions. */
struct host_ids {
    uint32_t first;
    uint32_t count; /* 0 when sessions run under the gateway's own id */
    uint32_t next;
};

/* Settles the range: the one given, if `count` is set; else one that Linux distributions leave
 * unused. `uid_map` is the text of /proc/self/uid_map, which in a container may hold few ids. */
bool host_ids_settle(struct host_ids *ids, uid_t own, const char *uid_map, struct error *err);

/* The next id in turn, or 0. Isolation does not rest on ids being distinct; per-user quotas do. */
uid_t host_ids_take(struct host_ids *ids);

/* What an id, or 0, is called in the outer user namespace (see JAIL_OUTER). */
uid_t host_ids_outer_name(const struct host_ids *ids, uid_t id);
