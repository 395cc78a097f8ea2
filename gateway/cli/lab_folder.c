#include "gateway/cli/lab_folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gateway/cli/shared_folder.h"
#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/path.h"
#include "sessions/kernelspec/public.h"

static bool holds(const char *folder, const char *path)
{
    AUTO_FREE char *working = layout_absolute(".");
    AUTO_FREE char *step =
        path[0] == '/' ? alloc_string(path) : alloc_format("%s/%s", working, path);
    AUTO_FREE char *normal = path_normalize(step);

    /* "../x", from within the folder, only passes through it. */
    if (path[0] != '/')
        alloc_replace(&step, normal);
    for (char *slash; (slash = strrchr(step, '/')); *slash = '\0') {
        AUTO_FREE char *real = realpath(step, NULL);

        if (real && path_beneath(folder, real))
            return true;
    }
    return false;
}

bool lab_folder_check_outside(const char *folder, const char *path, struct error *err)
{
    return !path || !holds(folder, path) ||
           error_set(err, ERROR_FORBIDDEN,
                     "kernels could change %s, which cellblock lab relies on outside the jail. "
                     "Open a folder that does not hold it",
                     path);
}

static void leave_variable(const char *folder, const char *name)
{
    AUTO_STRINGS struct string_list entries = {0};
    AUTO_BUFFER struct buffer kept = {0};
    bool is_search_path = bytes_ends_with(bytes_of(name), "PATH");
    bool is_changed = is_search_path; /* an empty entry is the working directory */

    string_list_split(&entries, getenv(name), ':');
    for (size_t i = 0; i < entries.count; i++) {
        const char *entry = entries.items[i];
        bool is_inside = entry[0] == '/' && holds(folder, entry);

        if (is_inside && strcmp(name, "PATH") == 0)
            fprintf(stderr, "cellblock: kernels can change %s, so it is left out of PATH\n", entry);
        if (is_inside || (is_search_path && entry[0] != '/'))
            is_changed = true;
        else
            buffer_format(&kept, "%s%s", kept.len > 0 ? ":" : "", entry);
    }
    if (is_changed && kept.len > 0)
        setenv(name, kept.data, 1);
    else if (is_changed)
        unsetenv(name);
}

/* Any other variable may hold a secret that only looks like a path. */
static bool may_name_code(const char *name)
{
    static const char *const endings[] = {"PATH", "DIR", "DIRS", "HOME", "PREFIX", "_ENV", "ROOT"};

    for (size_t i = 0; i < ARRAY_LEN(endings); i++) {
        if (bytes_ends_with(bytes_of(name), endings[i]))
            return true;
    }
    return bytes_starts_with(bytes_of(name), "LD_") || strcmp(name, "BROWSER") == 0;
}

void lab_folder_leave_environment(const char *folder)
{
    AUTO_STRINGS struct string_list names = {0};

    for (char **entry = environ; *entry; entry++) {
        AUTO_FREE char *name = alloc_substring(*entry, strcspn(*entry, "="));

        if (may_name_code(name))
            string_list_add(&names, name);
    }
    for (size_t i = 0; i < names.count; i++)
        leave_variable(folder, names.items[i]);
}

const char *lab_folder_name(const char *folder)
{
    const char *name = strrchr(folder, '/') + 1;

    return name[0] && name[0] != '.' && name[0] != '~' ? name : "project";
}

static bool holds_kernel(const char *folder, const struct profile *profile, const char *name)
{
    struct kernelspec *spec = catalog_load(profile, name, &(struct error){0});
    bool is_inside = spec && holds(folder, spec->directory);

    for (size_t i = 0; spec && i < spec->argv.count; i++)
        is_inside |= spec->argv.items[i][0] == '/' && holds(folder, spec->argv.items[i]);
    kernelspec_free(spec);
    return is_inside;
}

/* An installation's links say what else of the host a jail is shown. */
static bool leave_kernels(const char *folder, struct profile *profile, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};
    AUTO_STRINGS struct string_list safe = {0};

    if (profile->root || profile->images.own)
        return true;
    catalog_list(profile, &names);
    for (size_t i = 0; i < names.count; i++) {
        if (holds_kernel(folder, profile, names.items[i])) {
            if (strcmp(profile->name, "default") == 0)
                fprintf(stderr, "cellblock: the kernel %s lies in the folder, so it is left out\n",
                        names.items[i]);
        } else {
            string_list_add(&safe, names.items[i]);
        }
    }
    if (safe.count == names.count)
        return true;
    string_list_clear(&profile->kernels);
    string_list_extend(&profile->kernels, &safe);
    return profile->kernels.count > 0 ||
           error_set(err, ERROR_NOT_FOUND, "no kernel is installed outside %s", folder);
}

bool lab_folder_mount(struct config *config, const char *folder, struct error *err)
{
    AUTO_FREE char *place = path_resolve(JAIL_HOME, lab_folder_name(folder));

    if (!shared_folder_check(config, folder, err))
        return false;
    for (size_t i = 0; i < config->profiles.count; i++) {
        struct jail_mounts *mounts = &config->profiles.items[i]->mounts;
        AUTO_FREE char *repository = path_resolve(folder, ".git");
        AUTO_FREE char *sealed = path_resolve(place, ".git");

        if (!leave_kernels(folder, config->profiles.items[i], err))
            return false;
        jail_mounts_add(mounts, JAIL_MOUNT_READ_WRITE, folder, place);
        if (shared_folder_can_seal(repository))
            jail_mounts_add(mounts, JAIL_MOUNT_READ_ONLY, repository, sealed);
    }
    return true;
}
