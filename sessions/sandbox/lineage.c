#include "sessions/sandbox/lineage.h"

#include <stdlib.h>

#include "host/child.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "sessions/sandbox/cleaner.h"

struct lineage *lineage_find(const struct lineages *all, const char *id)
{
    return id_index_find(&all->by_id, id);
}

struct lineage *lineage_enter(struct lineages *all, struct uuid id, struct lineage *parent)
{
    struct lineage *lineage = lineage_find(all, id.text);

    if (!lineage) {
        lineage = alloc_zeroed(sizeof(*lineage));
        *lineage = (struct lineage){.all = all, .id = id, .parent = parent, .init_pidfd = -1};
        LIST_INSERT_HEAD(&all->list, lineage, entry);
        id_index_add(&all->by_id, &lineage->by_id, lineage->id.text, lineage);
        if (parent)
            parent->forks++;
    }
    lineage->is_running = true;
    return lineage;
}

void lineage_leave(struct lineage *lineage, struct cleaner *cleaner, int init_pidfd,
                   bool is_deleted)
{
    fd_close(&lineage->init_pidfd);
    lineage->init_pidfd = init_pidfd;
    lineage->is_deleted = is_deleted;
    lineage->is_running = false;
    if (lineage->forks > 0 && is_deleted)
        cleaner_clear_workspace(cleaner, lineage->id.text);

    while (lineage && !lineage->is_running && lineage->forks == 0) {
        struct lineage *parent = lineage->parent;

        child_kill(lineage->init_pidfd);
        cleaner_clear_session(cleaner, lineage->id.text, lineage->init_pidfd, lineage->is_deleted);
        LIST_REMOVE(lineage, entry);
        id_index_remove(&lineage->all->by_id, &lineage->by_id);
        free(lineage->owner);
        free(lineage);
        if (parent)
            parent->forks--;
        lineage = parent;
    }
}

void lineages_delete_stopped(struct lineages *all, struct cleaner *cleaner, const char *id)
{
    struct lineage *lineage = lineage_find(all, id);

    if (!lineage) {
        cleaner_clear_session(cleaner, id, -1, true);
        return;
    }
    lineage->is_deleted = true;
    cleaner_clear_workspace(cleaner, id);
}

int64_t lineages_lingering_mb(const struct lineages *all, const char *owner)
{
    const struct lineage *lineage;
    int64_t total_mb = 0;

    LIST_FOREACH (lineage, &all->list, entry) {
        if (!lineage->is_running && (!owner || strcmp(lineage->owner, owner) == 0))
            total_mb += lineage->memory_mb;
    }
    return total_mb;
}
