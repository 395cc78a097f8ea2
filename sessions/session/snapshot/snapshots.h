#pragma once

#include <sys/queue.h>

#include "sessions/store/public.h"

struct manager;

/* A snapshot is a stopped session that never runs, and that only its owner's name for it finds. So
 * its notebook, its saved variables and its deletion are a session's. Its row has that name in the
 * column `snapshot`, or '' while it is incomplete or on its way out. Its files lie beside its
 * variables, in saved/ID/files/. Retention passes over it. */
#define SNAPSHOT_SETTING "snapshot" /* {"name", "session", "bytes"} */

bool snapshot_check_name(const char *name, struct error *err);

/* Fills a zeroed record, or fails with ERROR_NOT_FOUND. */
bool snapshot_find(const struct manager *manager, const char *owner, const char *name,
                   struct record *record, struct error *err);

struct snapshot_page {
    const char *owner;
    const char *name; /* each of these two is NULL for any */
    const char *session_id;
    int64_t limit;
    int64_t after; /* 0 for the first page. It is left at the next, or at 0 if none follows. */
};

/* Appends their models, oldest first. */
bool snapshots_list(const struct manager *manager, struct snapshot_page *page, json_t *models,
                    struct error *err);

/* Whether the owner has one of that name, or is making one. */
bool snapshot_is_known(const struct manager *manager, const char *owner, const char *name);

/* A new {"name", "session_id", "kernel", "profile", "created_at", "bytes", "not_carried"}. */
json_t *snapshot_model(const struct record *record);

/* The rest is for this folder, and for ops.h. */

/* The caller frees it. */
char *snapshot_files_path(const struct manager *manager, const struct record *record);

/* An ERROR_OVER_QUOTA unless the owner's limits have room for one of that name and size. */
bool snapshot_check_room(const struct manager *manager, const char *owner, const char *name,
                         int64_t bytes, struct error *err);

/* Stores a record that has its id, owner and settings, as incomplete. */
bool snapshot_insert(struct manager *manager, struct record *record, struct error *err);

/* Gives it its name and its settings, in place of any that had the name. */
bool snapshot_publish(struct manager *manager, const struct record *record, struct error *err);

/* Nothing finds it afterwards. Its files stay until it has no uses. */
bool snapshot_delete(struct manager *manager, const struct record *record, struct error *err);

/* Lives in whatever reads a snapshot over many turns of the loop. Starts as {0}. */
struct snapshot_use {
    LIST_ENTRY(snapshot_use) entry;
    struct manager *manager;
    int64_t key;
    struct uuid id;
    bool is_deleted;
};

LIST_HEAD(snapshot_uses, snapshot_use);

void snapshot_use_begin(struct snapshot_use *use, struct manager *manager,
                        const struct record *record);

/* Accepts one that has not begun. */
void snapshot_use_end(struct snapshot_use *use);

/* Deletes those that an earlier gateway left incomplete. Call it before cleaner_sweep. */
void snapshots_sweep(struct manager *manager);
