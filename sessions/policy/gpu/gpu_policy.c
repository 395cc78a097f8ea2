#include "sessions/policy/gpu/gpu_policy.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "protocol/ipc/jail_gpus.h"
#include "sessions/policy/gpu/cdi_edits.h"
#include "sessions/policy/gpu/cdi_file.h"

enum {
    MAX_GPUS = 256
};

/* A CDI file names none of these, because a container has all of /proc and /sys. The driver's
 * libraries read them to learn that its modules are loaded, and how memory is laid out. */
static const char *const driver_paths[] = {
    "/proc/driver/nvidia*",        "/sys/module/nvidia*/initstate",
    "/sys/module/nvidia*/version", "/sys/devices/system/memory/block_size_bytes",
    "/sys/devices/system/node",    NULL,
};

/* NCCL walks these to find the paths between GPUs. */
static const char *const bus_paths[] = {"/sys/bus/pci", "/sys/class/pci_bus", "/sys/devices/pci*",
                                        NULL};

static void add_host_paths(json_t *mounts, const char *const patterns[])
{
    for (size_t i = 0; patterns[i]; i++) {
        CLEANUP(globfree) glob_t found = {0};

        if (glob(patterns[i], 0, NULL, &found) != 0)
            continue;
        for (size_t j = 0; j < found.gl_pathc; j++) {
            if (!json_object_get(mounts, found.gl_pathv[j]))
                json_object_set_new(mounts, found.gl_pathv[j], json_string(found.gl_pathv[j]));
        }
    }
}

static json_t *select_libraries(json_t *paths)
{
    json_t *libraries = json_object();
    const char *path;
    json_t *source;

    json_object_foreach (paths, path, source) {
        if (path_beneath(JAIL_GPU_LIBRARIES, path))
            json_object_set(libraries, path, source);
    }
    return libraries;
}

static bool read_common(struct gpu_policy *policy, const json_t *spec, struct string_list *env,
                        struct error *err)
{
    AUTO_STRINGS struct string_list own = {0};

    policy->common = cdi_edits_read(spec, err);
    if (!policy->common || !json_field_variables(policy->common, "env", &own, err))
        return false;
    json_object_del(policy->common, "env");
    string_list_merge_variables(&own, env);
    string_list_merge_variables(env, &own);

    json_t *mounts = json_object_get(policy->common, "mounts");
    add_host_paths(mounts, driver_paths);
    if (policy->count > 1)
        add_host_paths(mounts, bus_paths);
    policy->libraries = json_pack("{so so}", "mounts", select_libraries(mounts), "links",
                                  select_libraries(json_object_get(policy->common, "links")));
    return true;
}

/* One GPU has several names, so it is known by its node. MIG instances share their GPU's, and
 * each has capabilities of its own, of which the narrowest comes last. */
static char *identify(json_t *edits)
{
    const char *best = NULL;
    int best_rank = 0;
    const char *path;
    json_t *host;

    json_object_foreach (json_object_get(edits, "mounts"), path, host) {
        bool is_capability = path_beneath("/dev/nvidia-caps", path) != NULL;
        int rank = is_capability ? 3
                   : fnmatch("/dev/nvidia[0-9]*", path, 0) == 0
                       ? 2
                       : path_beneath("/dev", path) != NULL;

        if (rank > best_rank || is_capability) {
            best = json_string_value(host);
            best_rank = rank;
        }
    }
    return best ? realpath(best, NULL) : NULL;
}

static bool add_device(struct gpu_policy *policy, const json_t *device, const char *name,
                       struct error *err)
{
    AUTO_JSON json_t *edits = cdi_edits_read(device, err);
    AUTO_FREE char *node = edits ? identify(edits) : NULL;

    if (edits && !node)
        error_set(err, ERROR_INVALID, "it has no device node");
    if (!node)
        return error_wrap(err, "device \"%s\"", name);
    json_object_set_new(edits, "names", json_pack("[s]", name));
    if (!json_object_get(policy->devices, node))
        json_object_set(policy->devices, node, edits);
    return true;
}

/* The device "all" is the others together, unless there are none. */
static bool read_devices(struct gpu_policy *policy, const json_t *spec,
                         const struct string_list *wanted, struct error *err)
{
    AUTO_STRINGS struct string_list found = {0};
    json_t *devices = NULL;
    json_t *device;
    size_t i;

    policy->devices = json_object();
    if (!json_field_array(spec, "devices", &devices, err))
        return false;
    json_array_foreach (devices, i, device) {
        const char *name = json_string_value(json_object_get(device, "name"));

        if (!name)
            return error_set(err, ERROR_INVALID, "a device has no name");
        if ((strcmp(name, "all") == 0 && json_array_size(devices) > 1) ||
            (wanted->count > 0 && !string_list_has(wanted, name)))
            continue;
        if (!add_device(policy, device, name, err))
            return false;
        string_list_add(&found, name);
    }
    for (i = 0; i < wanted->count; i++) {
        if (!string_list_has(&found, wanted->items[i]))
            return error_set(err, ERROR_INVALID, "the CDI file has no single GPU called \"%s\"",
                             wanted->items[i]);
    }
    return true;
}

static bool read_count(struct gpu_policy *policy, const json_t *json, struct error *err)
{
    const char *word = json_string_value(json_object_get(json, "count"));
    size_t present = json_object_size(policy->devices);
    int64_t count = 1;

    if (word && strcmp(word, "all") == 0)
        count = present > 0 ? (int64_t)present : 1;
    else if (!json_field_integer(json, "count", 1, MAX_GPUS, &count, err))
        return error_wrap(err, "expected a number of GPUs, or \"all\"");
    policy->count = (size_t)count;
    return policy->count <= present ||
           error_set(err, ERROR_INVALID, "a session needs %zu, and there are %zu", policy->count,
                     present);
}

bool gpu_policy_read(struct gpu_policy *policy, json_t *json, const char *base,
                     struct string_list *env, struct error *err)
{
    static const char *const keys[] = {"count", "shared", "devices", "cdi", NULL};
    AUTO_STRINGS struct string_list wanted = {0};
    const char *file = NULL;

    if (!json || json_is_null(json) || (json_is_integer(json) && json_integer_value(json) == 0))
        return true;

    AUTO_JSON json_t *full =
        json_is_object(json) ? json_incref(json) : json_pack("{sO}", "count", json);
    if (!json_field_only(full, keys, err) || !json_field_string(full, "cdi", &file, err) ||
        !json_field_bool(full, "shared", &policy->is_shared, err) ||
        !json_field_strings(full, "devices", &wanted, err))
        return error_wrap(err, "\"gpus\"");

    AUTO_FREE char *path = file ? path_resolve(base, file) : NULL;
    AUTO_JSON json_t *spec = cdi_file_read(path, err);
    return (spec && read_devices(policy, spec, &wanted, err) && read_count(policy, full, err) &&
            read_common(policy, spec, env, err)) ||
           error_wrap(err, "\"gpus\"");
}

void gpu_policy_clear(struct gpu_policy *policy)
{
    json_decref(policy->common);
    json_decref(policy->libraries);
    json_decref(policy->devices);
    *policy = (struct gpu_policy){0};
}
