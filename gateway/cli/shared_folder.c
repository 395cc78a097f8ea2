#include "gateway/cli/shared_folder.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/base/path.h"
#include "protocol/base/utf8.h"
#include "sessions/policy/public.h"

static bool is_common_ground(const char *path)
{
    struct stat info;

    return stat(path, &info) == 0 && (info.st_mode & S_ISVTX) && (info.st_mode & S_IWOTH);
}

/* A home holds keys and start-up scripts, and /tmp holds agents' sockets. Nobody means to share
 * those by saving a notebook there. */
static bool check_prudent(const struct config *config, const struct shared_folder *folder,
                          struct error *err)
{
    const char *path = folder->path;
    AUTO_FREE char *named_home = layout_user_directory("HOME", ".");
    AUTO_FREE char *home = realpath(named_home, NULL);
    AUTO_STRINGS struct string_list secrets = {0};

    if (!utf8_is_valid(bytes_of(path)))
        return error_set(err, ERROR_INVALID, "the folder's name is not UTF-8");
    if (home && path_beneath(path, home))
        return error_set(err, ERROR_FORBIDDEN, "%s holds all of your home directory", path);
    if (!folder->access && is_common_ground(path)) {
        return error_set(err, ERROR_FORBIDDEN,
                         "%s holds other programs' files too; --files rw shares it anyway", path);
    }
    secrets_add(&secrets, config->manager.state_dir);
    for (size_t i = 0; i < config->secrets.count; i++)
        secrets_add(&secrets, config->secrets.items[i]);
    return secrets_check_path(&secrets, path, err);
}

bool shared_folder_check(const struct config *config, const char *path, struct error *err)
{
    if (is_common_ground(path))
        return error_set(err, ERROR_FORBIDDEN, "%s holds other programs' files too", path);
    return check_prudent(config, &(struct shared_folder){.path = path}, err);
}

bool shared_folder_can_seal(const char *path)
{
    struct stat info;

    return lstat(path, &info) == 0 && (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode));
}

/* Whether the innermost mount at that place in the jail is the session's own copy. */
static bool is_in_view(const struct profile *profile, const char *place)
{
    const struct jail_mount *innermost = NULL;

    for (size_t i = 0; i < profile->mounts.count; i++) {
        const struct jail_mount *mount = &profile->mounts.items[i];

        if (path_beneath(mount->jail, place) &&
            (!innermost || path_beneath(innermost->jail, mount->jail)))
            innermost = mount;
    }
    return innermost && innermost->kind == JAIL_MOUNT_COW;
}

/* Covers a file or directory with a read-only view of itself, if the jail can see the host's. */
static void seal(struct profile *profile, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *place = profile_locate(profile, parent);

    if (!place || is_in_view(profile, place) || !shared_folder_can_seal(path))
        return;

    AUTO_FREE char *jail = path_resolve(place, strrchr(path, '/') + 1);
    jail_mounts_add(&profile->mounts, JAIL_MOUNT_READ_ONLY, path, jail);
}

/* A mount of the user's own that shows the folder has already said where, and how. */
static bool shows(const struct profile *profile, const char *path)
{
    for (size_t i = 0; i < profile->mounts.count; i++) {
        if (path_beneath(profile->mounts.items[i].host, path))
            return true;
    }
    return false;
}

static void share(struct profile *profile, const struct shared_folder *folder)
{
    bool is_read_only = folder->access && strcmp(folder->access, "ro") == 0;
    AUTO_FREE char *repository = path_resolve(folder->path, ".git");

    if (!shows(profile, folder->path)) {
        jail_mounts_add(&profile->mounts,
                        is_read_only ? JAIL_MOUNT_READ_ONLY : JAIL_MOUNT_READ_WRITE, folder->path,
                        SHARED_FOLDER_PATH);
    }
    seal(profile, repository);
}

bool shared_folder_mount(struct config *config, const struct shared_folder *folder,
                         struct error *err)
{
    bool is_shared = folder->path && check_prudent(config, folder, err);

    if (folder->path && !is_shared) {
        if (folder->access)
            return error_wrap(err, "--files %s", folder->access);
        log_warning(NULL, "the notebook will not see the files beside it: %s", err->message);
    }
    for (size_t i = 0; i < config->profiles.count; i++) {
        if (is_shared)
            share(config->profiles.items[i], folder);
        if (folder->notebook)
            seal(config->profiles.items[i], folder->notebook);
    }
    return true;
}
