#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "protocol/base/id_index.h"
#include "protocol/base/uuid.h"

/* A session's place among forks. A fork's jail nests in its parent's, and pages that they share
 * stay charged to the parent's cgroup. So a parent that ends leaves its init and its cgroups, and
 * still counts towards the caps on memory, until its last fork has ended too. */
struct lineage {
    LIST_ENTRY(lineage) entry;
    struct id_entry by_id;
    struct lineages *all;
    struct uuid id;
    char *owner;
    int64_t memory_mb;
    bool is_running;
    size_t forks;
    struct lineage *parent;

    /* Once it has stopped running. */
    int init_pidfd;
    bool is_deleted;
};

struct lineages {
    LIST_HEAD(, lineage) list;
    struct id_index by_id;
};

struct cleaner;

/* NULL unless that session is running, or has forks that are. */
struct lineage *lineage_find(const struct lineages *all, const char *id);

/* A session that runs again takes up the lineage that it left. `parent` may be NULL. */
struct lineage *lineage_enter(struct lineages *all, struct uuid id, struct lineage *parent);

/* Takes over `init_pidfd`, and has the cleaner clear after the session when the time comes. */
void lineage_leave(struct lineage *lineage, struct cleaner *cleaner, int init_pidfd,
                   bool is_deleted);

/* Has the cleaner remove the workspace of a session that is not running. Its init and its cgroups
 * stay for as long as it has forks. */
void lineages_delete_stopped(struct lineages *all, struct cleaner *cleaner, const char *id);

/* The memory limits of ended sessions that have forks. `owner` is NULL for everyone's. */
int64_t lineages_lingering_mb(const struct lineages *all, const char *owner);
