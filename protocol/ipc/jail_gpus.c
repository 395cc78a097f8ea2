#include "protocol/ipc/jail_gpus.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"

static bool check_paths(const json_t *gpus, const char *key, struct error *err)
{
    json_t *paths = NULL;
    const char *path;
    json_t *value;

    if (!json_field_object(gpus, key, &paths, err))
        return false;
    if (json_object_size(paths) > JAIL_GPUS_MAX_PATHS)
        return error_set(err, ERROR_TOO_LARGE, "GPUs have at most %d %s", JAIL_GPUS_MAX_PATHS, key);
    json_object_foreach (paths, path, value) {
        AUTO_FREE char *normal = path_resolve("/", path);

        if (strcmp(normal, path) != 0 || !path[1] || json_string_length(value) == 0)
            return error_set(err, ERROR_INVALID, "%s is not a normalized path with a source", path);
    }
    return true;
}

bool jail_gpus_check(json_t *gpus, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};
    AUTO_STRINGS struct string_list env = {0};

    return json_field_strings(gpus, "names", &names, err) &&
           json_field_variables(gpus, "env", &env, err) && check_paths(gpus, "mounts", err) &&
           check_paths(gpus, "links", err);
}

void jail_gpus_merge(json_t *gpus, json_t *more)
{
    const char *key;
    json_t *value;

    json_object_foreach (more, key, value) {
        json_t *own = json_object_get(gpus, key);

        if (!own)
            json_object_set_new(gpus, key, json_copy(value));
        else if (json_is_array(own))
            json_array_extend(own, value);
        else
            json_object_update(own, value);
    }
}
