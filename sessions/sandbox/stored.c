#include "sessions/sandbox/stored.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/workspace/public.h"

bool stored_sandbox_write(const struct stored_sandbox *stored, json_t *object)
{
    const struct sandbox_marks *marks = &stored->marks;
    AUTO_JSON json_t *keys =
        json_pack("{so* so* sb so sO sI sb sb}", "shim", mark_to_json(marks->shim), "init",
                  mark_to_json(marks->init), "unused", marks->is_unused, "jail",
                  jail_plan_to_json(&stored->jail), "ancestors", stored->ancestors, "fork_depth",
                  (json_int_t)stored->fork_depth, "paused", stored->is_paused, "node_proxy",
                  stored->has_node_proxy);

    return json_object_update(object, keys) == 0;
}

bool stored_sandbox_read(struct stored_sandbox *stored, const json_t *object,
                         bool is_from_this_boot, struct error *err)
{
    if (is_from_this_boot) {
        stored->marks = (struct sandbox_marks){mark_from_json(json_object_get(object, "shim")),
                                               mark_from_json(json_object_get(object, "init")),
                                               json_is_true(json_object_get(object, "unused"))};
    }
    return json_field_array(object, "ancestors", &stored->ancestors, err) &&
           json_field_integer(object, "fork_depth", 0, INT32_MAX, &stored->fork_depth, err) &&
           json_field_bool(object, "paused", &stored->is_paused, err) &&
           json_field_bool(object, "node_proxy", &stored->has_node_proxy, err) &&
           jail_plan_from_json(json_object_get(object, "jail"), &stored->jail, err);
}

void stored_sandbox_clear(struct stored_sandbox *stored)
{
    jail_plan_clear(&stored->jail);
}

void stored_sandbox_plan_jail(const struct stored_sandbox *stored, const char *workspace,
                              const char *views, struct jail_plan *jail)
{
    const struct jail_plan *built = &stored->jail;

    *jail = (struct jail_plan){.action = JAIL_BUILD,
                               .host_id = built->host_id,
                               .owner_id = built->owner_id,
                               .guest = guest_plan_copy(&built->guest),
                               .root = alloc_string(built->root)};
    string_list_extend(&jail->devices, &built->devices);
    jail->gpus = json_incref(built->gpus);
    for (size_t i = 0; i < built->mounts.count; i++) {
        const struct jail_mount *mount = &built->mounts.items[i];
        AUTO_FREE char *view =
            mount->kind == JAIL_MOUNT_VIEW ? view_relocate(mount->host, views) : NULL;

        jail_mounts_add(&jail->mounts, mount->kind,
                        mount->kind == JAIL_MOUNT_WORKSPACE ? workspace : view ?: mount->host, mount->jail);
    }
}

json_t *stored_sandbox_list_ancestors(const struct lineage *lineage)
{
    json_t *list = json_array();

    for (const struct lineage *each = lineage->parent; each; each = each->parent) {
        json_array_insert_new(
            list, 0,
            json_pack("{ss sI}", "id", each->id.text, "memory_mb", (json_int_t)each->memory_mb));
    }
    return list;
}

/* Sessions are adopted oldest first, so an ancestor that is not known by now has ended. */
struct lineage *stored_sandbox_enter_ancestors(const struct stored_sandbox *stored,
                                               struct lineages *all, const char *owner)
{
    struct lineage *lineage = NULL;

    for (size_t i = 0; i < json_array_size(stored->ancestors); i++) {
        const json_t *json = json_array_get(stored->ancestors, i);
        const char *id = json_string_value(json_object_get(json, "id")) ?: "";
        struct lineage *parent = lineage;

        lineage = lineage_find(all, id);
        if (lineage || !uuid_is_valid(id))
            continue;
        lineage = lineage_enter(all, uuid_of(id), parent);
        lineage->is_running = false;
        lineage->owner = alloc_string(owner);
        lineage->memory_mb = json_integer_value(json_object_get(json, "memory_mb"));
    }
    return lineage;
}
