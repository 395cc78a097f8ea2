#include "sessions/workspace/named.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/path.h"
#include "protocol/jupyter/kernelspec.h"
#include "sessions/workspace/hold.h"
#include "sessions/workspace/job.h"
#include "sessions/workspace/transit.h"

/* Making and renaming happen on the loop, so that neither can cross the start of a session. */

enum {
    MAX_PER_OWNER = 1000
};

bool named_check(const char *name, struct error *err)
{
    return (kernelspec_name_is_valid(name) && name[0] != '.') ||
           error_set(err, ERROR_INVALID,
                     "the name of a \"workspace\" has 1 to 128 letters, digits, '.', '_' and '-', "
                     "and does not start with '.'");
}

bool named_locate(struct workspaces *host, const char *owner, const char *name,
                  struct workspace *workspace, struct error *err)
{
    if (name && !named_check(name, err))
        return false;
    workspace->host = host;
    workspace->owner = alloc_string(owner);
    workspace->directory =
        alloc_format("%s/named/%s%s%s", host->state->path, owner, name ? "/" : "", name ?: "");
    return true;
}

bool named_has(struct workspaces *host, const char *owner, const char *name, const char *entry)
{
    AUTO_WORKSPACE struct workspace workspace = {0};

    if (strchr(entry, '/') || !named_locate(host, owner, name, &workspace, &(struct error){0}))
        return false;

    AUTO_FREE char *path = alloc_format("%s/%s", workspace.directory, entry);
    return lstat(path, &(struct stat){0}) == 0;
}

static size_t count_names(const char *path)
{
    DIR *directory = opendir(path);
    size_t count = 0;

    if (!directory)
        return 0;
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

bool named_create(struct workspaces *host, const char *owner, const char *name, bool *is_new,
                  struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};

    if (!named_locate(host, owner, name, &workspace, err) ||
        !hold_check(host, workspace.directory, err))
        return false;
    *is_new = !file_is_directory(workspace.directory);
    if (!*is_new)
        return true;

    AUTO_FREE char *parent = path_parent(workspace.directory);

    if (count_names(parent) >= MAX_PER_OWNER)
        return error_set(err, ERROR_OVER_QUOTA, "a token may have %d workspaces: delete one first",
                         MAX_PER_OWNER);
    return file_make_directories(workspace.directory, 0700, err);
}

bool named_delete(struct workspaces *host, const char *owner, const char *name, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};

    if (!named_locate(host, owner, name, &workspace, err))
        return false;

    /* Deleting it is a way out of a rollback that has stalled. */
    const struct hold *hold = jobs_find_hold(host, workspace.directory);
    if (hold && !hold->is_stalled)
        return hold_check(host, workspace.directory, err);

    AUTO_FREE char *doomed = transit_path_beside(workspace.directory);

    if (rename(workspace.directory, doomed) < 0)
        return errno == ENOENT ? error_set(err, ERROR_NOT_FOUND, "the workspace does not exist")
                               : error_errno(err, "delete the workspace %s", name);
    transit_remove(host, owner, doomed);
    return true;
}

void named_add_volumes(const struct state_dir *state, const char *owner, const json_t *volumes,
                       struct jail_mounts *mounts)
{
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *volume = json_array_get(volumes, i);
        AUTO_FREE char *directory =
            alloc_format("%s/named/%s/%s", state->path, owner,
                         json_string_value(json_object_get(volume, "name")));

        jail_mounts_add(mounts, JAIL_MOUNT_VOLUME, directory,
                        json_string_value(json_object_get(volume, "path")));
    }
}
