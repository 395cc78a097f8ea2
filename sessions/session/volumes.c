#include "sessions/session/volumes.h"

#include <limits.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "sessions/session/private.h"

/* What the jail and its kernels rely on. */
static const char *const reserved[] = {"/dev", "/etc", "/proc", "/run", "/sys"};

static bool overlap(const char *one, const char *other)
{
    return path_beneath(one, other) || path_beneath(other, one);
}

static bool is_free(const struct session_request *request, size_t index, const char *path)
{
    const struct jail_mounts *mounts = &request->profile->mounts;

    for (size_t i = 0; i < ARRAY_LEN(reserved); i++) {
        if (overlap(reserved[i], path))
            return false;
    }
    for (size_t i = 0; i < mounts->count; i++) {
        if (overlap(mounts->items[i].jail, path))
            return false;
    }
    for (size_t i = 0; i < index; i++) {
        const json_t *earlier = json_array_get(request->volumes, i);

        if (overlap(json_string_value(json_object_get(earlier, "path")), path))
            return false;
    }
    return !jail_shows_system_path(path) && !path_beneath(path, JAIL_HOME) &&
           strcmp(path, "/tmp") != 0;
}

static bool check_one(const struct manager *manager, const struct session_request *request,
                      size_t index, struct error *err)
{
    const json_t *volume = json_array_get(request->volumes, index);
    const char *name = "";
    const char *path = "";
    AUTO_WORKSPACE struct workspace workspace = {0};

    if (!json_field_string(volume, "name", &name, err) ||
        !json_field_string(volume, "path", &path, err) ||
        !named_locate(manager->workspaces, owner_name(request->owner), name, &workspace, err) ||
        !hold_check(manager->workspaces, workspace.directory, err))
        return false;
    if (!file_is_directory(workspace.directory))
        return error_set(err, ERROR_NOT_FOUND, "there is no volume \"%s\" here", name);

    AUTO_FREE char *normal =
        path[0] == '/' && strlen(path) < PATH_MAX ? path_normalize(path) : NULL;
    if (!normal || strcmp(normal, path) != 0)
        return error_set(err, ERROR_INVALID, "a volume needs a plain absolute path, not \"%.256s\"",
                         path);
    return is_free(request, index, path) ||
           error_set(err, ERROR_INVALID,
                     "a volume at %.256s would meet the system, the home or another mount; try a "
                     "place under /mnt",
                     path);
}

bool volumes_check(const struct manager *manager, const struct session_request *request,
                   struct error *err)
{
    if (json_array_size(request->volumes) > VOLUMES_MAX)
        return error_set(err, ERROR_INVALID, "a session has at most %d volumes", VOLUMES_MAX);
    for (size_t i = 0; i < json_array_size(request->volumes); i++) {
        if (!check_one(manager, request, i, err))
            return false;
    }
    return true;
}
