#include "sessions/policy/host_ids.h"

#include <sodium.h>
#include <stdlib.h>

#include "protocol/ipc/jail_plan.h"

/* Both are unused in systemd's table of uid ranges. The second fits a 16-bit container. */
static const struct host_ids unused_ranges[] = {{.first = 0x70000000, .count = 1 << 20},
                                                {.first = 60706, .count = 478}};

static bool is_mapped(const char *uid_map, const struct host_ids *ids)
{
    for (char *at = (char *)uid_map;;) {
        uint64_t inside = strtoull(at, &at, 10);
        strtoull(at, &at, 10);
        uint64_t count = strtoull(at, &at, 10);

        if (count == 0)
            return false;
        if (ids->first >= inside && (uint64_t)ids->first + ids->count <= inside + count)
            return true;
    }
}

static bool choose(struct host_ids *ids, const char *uid_map, struct error *err)
{
    if (ids->count > 0) {
        return is_mapped(uid_map, ids) ||
               error_set(err, ERROR_INVALID, "\"uid_range\" is not mapped in this user namespace");
    }
    for (size_t i = 0; i < ARRAY_LEN(unused_ranges); i++) {
        *ids = unused_ranges[i];
        if (is_mapped(uid_map, ids))
            return true;
    }
    return error_set(err, ERROR_FAILED,
                     "this user namespace has no spare ids for kernels, which never run as root: "
                     "set \"uid_range\", or run cellblock as an ordinary user");
}

bool host_ids_settle(struct host_ids *ids, uid_t own, const char *uid_map, struct error *err)
{
    if (own != 0) {
        *ids = (struct host_ids){0};
        return true;
    }
    if (!choose(ids, uid_map, err))
        return false;

    /* Several gateways on one host then seldom lend the same id. */
    ids->next = randombytes_uniform(ids->count);
    return true;
}

uid_t host_ids_take(struct host_ids *ids)
{
    if (ids->count == 0)
        return 0;
    ids->next = (ids->next + 1) % ids->count;
    return ids->first + ids->next;
}

uid_t host_ids_outer_name(const struct host_ids *ids, uid_t id)
{
    return JAIL_UID + (id - ids->first);
}
