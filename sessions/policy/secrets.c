#include "sessions/policy/secrets.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/path.h"

/* A file that has yet to be made is placed by its directory. */
static char *real_place(const char *path)
{
    char *real = realpath(path, NULL);

    if (real || path[0] != '/')
        return real;

    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *real_parent = realpath(parent, NULL);
    return real_parent ? path_resolve(real_parent, strrchr(path, '/') + 1) : NULL;
}

void secrets_add(struct string_list *secrets, const char *path)
{
    AUTO_FREE char *real = path ? real_place(path) : NULL;

    if (real && !string_list_has(secrets, real))
        string_list_add(secrets, real);
}

/* The files of one environment, in a state directory, are there to be shown. */
static bool is_environment(const char *secret, const char *real)
{
    const char *rest = path_beneath(secret, real);

    return rest && fnmatch("/cache/*/*-*/files", rest, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}

bool secrets_check_path(const struct string_list *secrets, const char *path, struct error *err)
{
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;

    for (size_t i = 0; real && i < secrets->count; i++) {
        const char *secret = secrets->items[i];

        if (path_beneath(real, secret) ||
            (path_beneath(secret, real) && !is_environment(secret, real))) {
            return error_set(err, ERROR_FORBIDDEN,
                             "a jail that holds %s would expose %s, which is cellblock's own; "
                             "move one of them",
                             path, secret);
        }
    }
    return true;
}

bool secrets_check(const struct string_list *secrets, const struct jail_mounts *mounts,
                   struct error *err)
{
    for (size_t i = 0; i < mounts->count; i++) {
        if (mounts->items[i].kind != JAIL_MOUNT_WORKSPACE &&
            !secrets_check_path(secrets, mounts->items[i].host, err))
            return false;
    }
    return secrets_check_path(secrets, "/usr", err);
}

static bool check_gpus(const struct string_list *secrets, const json_t *gpus, struct error *err)
{
    const char *path;
    json_t *host;

    json_object_foreach (json_object_get(gpus, "mounts"), path, host) {
        if (!secrets_check_path(secrets, json_string_value(host), err))
            return false;
    }
    return true;
}

bool secrets_check_profile(const struct string_list *secrets, const struct profile *profile,
                           struct error *err)
{
    const char *node;
    json_t *device;

    json_object_foreach (profile->gpus.devices, node, device) {
        if (!check_gpus(secrets, device, err))
            return false;
    }
    return secrets_check(secrets, &profile->mounts, err) &&
           check_gpus(secrets, profile->gpus.common, err) &&
           secrets_check_path(secrets, profile->root, err);
}

bool secrets_check_profiles(const struct string_list *secrets, const struct profiles *profiles,
                            struct error *err)
{
    for (size_t i = 0; i < profiles->count; i++) {
        if (!secrets_check_profile(secrets, profiles->items[i], err))
            return false;
    }
    return true;
}

bool secrets_check_jail(const struct string_list *secrets, const struct jail_plan *jail,
                        struct error *err)
{
    for (size_t i = 0; i < jail->mounts.count; i++) {
        if (!jail_mount_is_ours(&jail->mounts.items[i]) &&
            !secrets_check_path(secrets, jail->mounts.items[i].host, err))
            return false;
    }
    return secrets_check_path(secrets, jail->root, err);
}
