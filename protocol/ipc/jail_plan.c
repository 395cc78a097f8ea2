#include "protocol/ipc/jail_plan.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "protocol/ipc/jail_gpus.h"

enum {
    MAX_CPUS = 65536
};

const char *const jail_system_directories[] = {"/usr",   "/bin",   "/sbin",   "/lib",
                                               "/lib32", "/lib64", "/libx32", NULL};

bool jail_shows_system_path(const char *path)
{
    for (size_t i = 0; jail_system_directories[i]; i++) {
        if (path_beneath(jail_system_directories[i], path))
            return true;
    }
    return path_beneath("/etc/alternatives", path) != NULL;
}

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

bool jail_mount_is_ours(const struct jail_mount *mount)
{
    return mount->kind == JAIL_MOUNT_WORKSPACE || mount->kind == JAIL_MOUNT_VIEW ||
           mount->kind == JAIL_MOUNT_VOLUME;
}

static json_t *limits_to_json(const struct jail_limits *limits)
{
    return json_pack(
        "{sI sI sI sI sI sI sb sb sb sI sf}", "guest_processes",
        (json_int_t)limits->guest_processes, "most_file_bytes", (json_int_t)limits->most_file_bytes,
        "most_processes", (json_int_t)limits->most_processes, "file_bytes",
        (json_int_t)limits->file_bytes, "processes", (json_int_t)limits->processes, "open_files",
        (json_int_t)limits->open_files, "forbid_fallocate", limits->forbid_fallocate,
        "drops_setuid", limits->drops_setuid, "allow_fork", limits->allow_fork, "memory_bytes",
        (json_int_t)limits->memory_bytes, "cpus", limits->cpus);
}

json_t *jail_plan_to_json(const struct jail_plan *plan)
{
    AUTO_JSON json_t *mounts = json_array();
    AUTO_JSON json_t *root = plan->root ? json_string(plan->root) : json_null();
    AUTO_JSON json_t *devices = string_list_to_json(&plan->devices);
    AUTO_JSON json_t *limits = limits_to_json(&plan->limits);

    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct jail_mount *mount = &plan->mounts.items[i];
        json_t *item = json_pack("{si ss ss}", "kind", (int)mount->kind, "host", mount->host,
                                 "jail", mount->jail);

        if (json_array_append_new(mounts, item) < 0)
            return NULL;
    }
    return json_pack("{si sI sI sI sb sI sO sO sO sO so so sO* ss* so*}", "action",
                     (int)plan->action, "host_id", (json_int_t)plan->host_id, "host_id_count",
                     (json_int_t)plan->host_id_count, "owner_id", (json_int_t)plan->owner_id,
                     "is_nested", plan->is_nested, "tmp_bytes", (json_int_t)plan->tmp_bytes,
                     "mounts", mounts, "root", root, "devices", devices, "limits", limits, "argv",
                     string_list_to_json(&plan->argv), "env", string_list_to_json(&plan->env),
                     "gpus", plan->gpus, "authority", plan->authority, "guest",
                     guest_plan_to_json(&plan->guest));
}

static bool is_normalized(const char *path)
{
    AUTO_FREE char *normal = path[0] == '/' ? path_normalize(path) : NULL;

    return normal && strcmp(normal, path) == 0;
}

static bool read_mount(const json_t *json, struct jail_mounts *mounts, struct error *err)
{
    int64_t kind = JAIL_MOUNT_PREFIX;
    const char *host = "";
    const char *jail = "";

    if (!json_field_integer(json, "kind", 0, JAIL_MOUNT_VOLUME, &kind, err) ||
        !json_field_string(json, "host", &host, err) ||
        !json_field_string(json, "jail", &jail, err))
        return false;
    if (host[0] != '/' || jail[0] != '/')
        return error_set(err, ERROR_INVALID, "a mount needs two absolute paths");
    if (!is_normalized(jail) || strcmp(jail, "/") == 0)
        return error_set(err, ERROR_INVALID, "%s is not a normalized path beneath /", jail);
    if (mounts->count == JAIL_MAX_MOUNTS)
        return error_set(err, ERROR_TOO_LARGE, "a plan has at most %d mounts", JAIL_MAX_MOUNTS);
    jail_mounts_add(mounts, (enum jail_mount_kind)kind, host, jail);
    return true;
}

static bool read_root(const json_t *json, struct jail_plan *plan, struct error *err)
{
    const char *root = NULL;

    if (!json_field_string(json, "root", &root, err))
        return false;
    if (root && root[0] != '/')
        return error_set(err, ERROR_INVALID, "the root %s is not an absolute path", root);
    plan->root = alloc_string(root);
    return true;
}

static bool read_devices(const json_t *json, struct string_list *devices, struct error *err)
{
    if (!json_field_strings(json, "devices", devices, err))
        return false;
    for (size_t i = 0; i < devices->count; i++) {
        const char *path = devices->items[i];

        if (!is_normalized(path) || !bytes_starts_with(bytes_of(path), "/dev/"))
            return error_set(err, ERROR_INVALID, "the device %s is not beneath /dev", path);
    }
    return true;
}

static bool read_gpus(const json_t *json, struct jail_plan *plan, struct error *err)
{
    json_t *gpus = NULL;

    if (!json_field_object(json, "gpus", &gpus, err) || !jail_gpus_check(gpus, err))
        return false;
    plan->gpus = json_incref(gpus);
    return true;
}

static bool read_limits(const json_t *plan, struct jail_limits *limits, struct error *err)
{
    json_t *json = NULL;

    return json_field_object(plan, "limits", &json, err) &&
           json_field_integer(json, "file_bytes", 0, INT64_MAX, &limits->file_bytes, err) &&
           json_field_integer(json, "processes", 0, INT64_MAX, &limits->processes, err) &&
           json_field_integer(json, "open_files", 0, INT64_MAX, &limits->open_files, err) &&
           json_field_integer(json, "most_file_bytes", 0, INT64_MAX, &limits->most_file_bytes,
                              err) &&
           json_field_integer(json, "most_processes", 0, INT64_MAX, &limits->most_processes, err) &&
           json_field_integer(json, "guest_processes", 0, INT64_MAX, &limits->guest_processes,
                              err) &&
           json_field_bool(json, "forbid_fallocate", &limits->forbid_fallocate, err) &&
           json_field_bool(json, "drops_setuid", &limits->drops_setuid, err) &&
           json_field_bool(json, "allow_fork", &limits->allow_fork, err) &&
           json_field_integer(json, "memory_bytes", 0, INT64_MAX, &limits->memory_bytes, err) &&
           json_field_number(json, "cpus", 0, MAX_CPUS, &limits->cpus, err);
}

static bool read_id(const json_t *json, const char *key, uid_t *out, struct error *err)
{
    int64_t id = 0;
    bool is_valid = json_field_integer(json, key, 0, UINT32_MAX - 1, &id, err);

    *out = (uid_t)id;
    return is_valid;
}

bool jail_plan_from_json(const json_t *json, struct jail_plan *plan, struct error *err)
{
    int64_t action = JAIL_BUILD;
    const char *authority = NULL;
    json_t *mounts = NULL;
    json_t *mount;
    size_t i;

    if (!json_field_integer(json, "action", 0, JAIL_UNSEAL, &action, err) ||
        !read_id(json, "host_id", &plan->host_id, err) ||
        !read_id(json, "host_id_count", &plan->host_id_count, err) ||
        !read_id(json, "owner_id", &plan->owner_id, err) ||
        !json_field_bool(json, "is_nested", &plan->is_nested, err) ||
        !json_field_strings(json, "argv", &plan->argv, err) ||
        !json_field_strings(json, "env", &plan->env, err) ||
        !json_field_integer(json, "tmp_bytes", 0, INT64_MAX, &plan->tmp_bytes, err) ||
        !json_field_string(json, "authority", &authority, err) ||
        !json_field_array(json, "mounts", &mounts, err))
        return false;
    plan->action = (enum jail_action)action;
    plan->authority = alloc_string(authority);
    json_array_foreach (mounts, i, mount) {
        if (!read_mount(mount, &plan->mounts, err))
            return false;
    }
    return read_root(json, plan, err) && read_devices(json, &plan->devices, err) &&
           read_gpus(json, plan, err) &&
           guest_plan_from_json(json_object_get(json, "guest"), &plan->guest, err) &&
           read_limits(json, &plan->limits, err);
}

void jail_plan_clear(struct jail_plan *plan)
{
    jail_mounts_clear(&plan->mounts);
    string_list_clear(&plan->devices);
    json_decref(TAKE(plan->gpus));
    guest_plan_clear(&plan->guest);
    string_list_clear(&plan->argv);
    string_list_clear(&plan->env);
    alloc_replace(&plan->root, NULL);
    alloc_replace(&plan->authority, NULL);
}
