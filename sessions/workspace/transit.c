#include "sessions/workspace/transit.h"

#include <dirent.h>
#include <fcntl.h>

#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/base/path.h"
#include "protocol/base/string_list.h"
#include "protocol/base/tree.h"
#include "protocol/base/uuid.h"
#include "sessions/workspace/job.h"

#define PREFIX ".transit-"

char *transit_path_beside(const char *workspace_directory)
{
    AUTO_FREE char *parent = path_parent(workspace_directory);

    return alloc_format("%s/" PREFIX "%s", parent, uuid_new().text);
}

static void remove_path(void *context)
{
    AUTO_FREE char *path = context;
    struct error err;

    if (!tree_remove(AT_FDCWD, path, &err))
        log_warning(NULL, "%s", err.message);
}

void transit_remove(struct workspaces *host, const char *owner, const char *path)
{
    workers_run_for(host->workers, owner, remove_path, NULL, alloc_string(path));
}

static void add_paths(struct string_list *paths, const char *directory, const char *prefix)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(directory, &entries, NULL, NULL);

    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        AUTO_FREE char *path = alloc_format("%s/%s", directory, entry->d_name);
        struct bytes name = bytes_of(entry->d_name);

        if (bytes_starts_with(name, prefix) && !bytes_is(name, ".") && !bytes_is(name, ".."))
            string_list_add(paths, path);
    }
}

void transit_remove_leftovers(struct workspaces *host)
{
    AUTO_FREE char *named = alloc_format("%s/named", host->state->path);
    AUTO_FREE char *unnamed = alloc_format("%s/workspaces", host->state->path);
    AUTO_STRINGS struct string_list parents = {0};
    AUTO_STRINGS struct string_list leftovers = {0};

    string_list_add(&parents, unnamed);
    add_paths(&parents, named, "");
    for (size_t i = 0; i < parents.count; i++)
        add_paths(&leftovers, parents.items[i], PREFIX);
    for (size_t i = 0; i < leftovers.count; i++)
        transit_remove(host, "", leftovers.items[i]);
}
