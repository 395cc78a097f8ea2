#include "protocol/jail_plan.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

void jail_mounts_add(struct jail_mounts *mounts, enum jail_mount_kind kind, const char *host,
                     const char *jail)
{
    mounts->items = alloc_resize(mounts->items, mounts->count + 1, sizeof(*mounts->items));
    mounts->items[mounts->count++] =
        (struct jail_mount){kind, alloc_string(host), alloc_string(jail)};
}

void jail_mounts_extend(struct jail_mounts *mounts, const struct jail_mounts *more)
{
    for (size_t i = 0; i < more->count; i++)
        jail_mounts_add(mounts, more->items[i].kind, more->items[i].host, more->items[i].jail);
}

void jail_mounts_clear(struct jail_mounts *mounts)
{
    for (size_t i = 0; i < mounts->count; i++) {
        free(mounts->items[i].host);
        free(mounts->items[i].jail);
    }
    free(mounts->items);
    *mounts = (struct jail_mounts){0};
}

json_t *jail_plan_to_json(const struct jail_plan *plan)
{
    AUTO_JSON json_t *mounts = json_array();

    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct jail_mount *mount = &plan->mounts.items[i];
        json_t *item = json_pack("{si ss ss}", "kind", (int)mount->kind, "host", mount->host,
                                 "jail", mount->jail);

        if (json_array_append_new(mounts, item) < 0)
            return NULL;
    }
    return json_pack("{si sI sI sO}", "action", (int)plan->action, "host_id",
                     (json_int_t)plan->host_id, "tmp_bytes", (json_int_t)plan->tmp_bytes, "mounts",
                     mounts);
}

static bool read_mount(const json_t *json, struct jail_mounts *mounts, struct error *err)
{
    int64_t kind = JAIL_MOUNT_PREFIX;
    const char *host = "";
    const char *jail = "";

    if (!json_field_integer(json, "kind", 0, JAIL_MOUNT_WORKSPACE, &kind, err) ||
        !json_field_string(json, "host", &host, err) ||
        !json_field_string(json, "jail", &jail, err))
        return false;
    if (host[0] != '/' || jail[0] != '/')
        return error_set(err, ERROR_INVALID, "a mount needs two absolute paths");
    jail_mounts_add(mounts, (enum jail_mount_kind)kind, host, jail);
    return true;
}

bool jail_plan_from_json(const json_t *json, struct jail_plan *plan, struct error *err)
{
    int64_t action = JAIL_BUILD;
    int64_t host_id = 0;
    json_t *mounts = NULL;
    json_t *mount;
    size_t i;

    if (!json_field_integer(json, "action", 0, JAIL_ATTACH, &action, err) ||
        !json_field_integer(json, "host_id", 0, UINT32_MAX - 1, &host_id, err) ||
        !json_field_integer(json, "tmp_bytes", 0, INT64_MAX, &plan->tmp_bytes, err) ||
        !json_field_array(json, "mounts", &mounts, err))
        return false;
    plan->action = (enum jail_action)action;
    plan->host_id = (uid_t)host_id;
    json_array_foreach (mounts, i, mount) {
        if (!read_mount(mount, &plan->mounts, err))
            return false;
    }
    return true;
}
