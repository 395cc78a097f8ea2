#include "sessions/workspace/workspace.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "sessions/policy/public.h"
#include "sessions/workspace/dir_watch.h"
#include "sessions/workspace/job.h"
#include "sessions/workspace/named.h"
#include "sessions/workspace/project/apply.h"
#include "sessions/workspace/space.h"
#include "sessions/workspace/transit.h"
#include "sessions/workspace/views.h"

enum {
    MAX_THREADS = 32, /* a quarter for each owner */
    MAX_JOBS = 1024,  /* half for one */
};

struct workspaces *workspaces_new(struct event_base *loop, const struct state_dir *state,
                                  int64_t reserve_bytes, struct error *err)
{
    struct workers *workers = workers_new(loop, MAX_THREADS, err);

    if (!workers)
        return NULL;

    struct workspaces *workspaces = alloc_zeroed(sizeof(*workspaces));

    *workspaces = (struct workspaces){.loop = loop,
                                      .state = state,
                                      .workers = workers,
                                      .reserve_bytes = reserve_bytes,
                                      .jobs = {.places = MAX_JOBS},
                                      .dir_watches = {.places = DIR_WATCH_MAX_OPEN}};
    TAILQ_INIT(&workspaces->held_up);
    apply_recover(state->path);
    transit_remove_leftovers(workspaces);
    return workspaces;
}

void workspaces_free(struct workspaces *workspaces)
{
    if (!workspaces)
        return;
    for (struct hold *hold; (hold = LIST_FIRST(&workspaces->holds));)
        hold->give_up(hold->context);
    workers_free(workspaces->workers);
    space_forget_unused(workspaces, 0);
    free(workspaces);
}

struct workspace workspace_of(struct workspaces *host, const struct record *record,
                              const struct profile *profile)
{
    const json_t *limits = json_object_get(record->settings, "limits");
    struct workspace workspace = {
        .host = host,
        .owner = alloc_string(record->owner),
        .directory = record_workspace_path(record, host->state),
        .limit_bytes = json_integer_value(json_object_get(limits, "disk_mb")) * (int64_t)MIB};

    if (profile)
        views_resolve(host->state, record->id.text, &profile->mounts, &workspace.mounts);
    named_add_volumes(host->state, record->owner,
                      json_object_get(record->settings, VOLUMES_SETTING), &workspace.mounts);
    return workspace;
}

struct workspace workspace_copy(const struct workspace *workspace)
{
    struct workspace copy = {.host = workspace->host,
                             .owner = alloc_string(workspace->owner),
                             .directory = alloc_string(workspace->directory),
                             .limit_bytes = workspace->limit_bytes,
                             .system = workspace->system};

    jail_mounts_extend(&copy.mounts, &workspace->mounts);
    return copy;
}

void workspace_clear(struct workspace *workspace)
{
    jail_mounts_clear(&workspace->mounts);
    alloc_release(&workspace->owner);
    alloc_release(&workspace->directory);
}

bool workspace_is_mounted(const struct profile *profile, const char *path)
{
    for (size_t i = 0; profile && i < profile->mounts.count; i++) {
        if (path_beneath(profile->mounts.items[i].jail, path))
            return true;
    }
    return false;
}

void file_entry_clear(struct file_entry *entry)
{
    alloc_release(&entry->path);
    alloc_release(&entry->link_target);
    alloc_release(&entry->final_path);
    string_list_clear(&entry->labels);
}

const char *file_entry_name(const struct file_entry *entry)
{
    const char *slash = strrchr(entry->path, '/');

    return slash ? slash + 1 : entry->path;
}

const char *file_entry_type(const struct file_entry *entry)
{
    switch (entry->status.st_mode & S_IFMT) {
    case S_IFREG:
        return "file";
    case S_IFDIR:
        return "directory";
    case S_IFLNK:
        return "symlink";
    default:
        return "other";
    }
}

int64_t file_entry_modified_us(const struct file_entry *entry)
{
    /* A kernel may set any time at all, but a timestamp has four digits for its year. */
    const int64_t end_of_9999_s = 253402300799;
    struct timespec time = entry->status.st_mtim;

    if (time.tv_sec < 0)
        return 0;
    return (time.tv_sec < end_of_9999_s ? time.tv_sec : end_of_9999_s) * 1000000 +
           time.tv_nsec / 1000;
}
