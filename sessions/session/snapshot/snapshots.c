#include "sessions/session/snapshot/snapshots.h"

#include <inttypes.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "sessions/session/private.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define OF_OWNER "FROM sessions WHERE snapshot NOTNULL AND NOT deleted AND owner = ? "
#define INTENDED_NAME "json_extract(CAST(settings AS TEXT), '$." SNAPSHOT_SETTING ".name')"

enum {
    MAX_NAME_BYTES = 64
};

/* A name of dots alone could not be put in a URL. */
bool snapshot_check_name(const char *name, struct error *err)
{
    size_t len = strlen(name);

    return (len <= MAX_NAME_BYTES && strspn(name, NAME_CHARACTERS) == len &&
            strspn(name, ".") < len) ||
           error_set(err, ERROR_INVALID,
                     "a snapshot's name is 1 to %d letters, digits, dots, dashes and underscores, "
                     "and not dots alone",
                     MAX_NAME_BYTES);
}

bool snapshot_find(const struct manager *manager, const char *owner, const char *name,
                   struct record *record, struct error *err)
{
    return record_load_snapshot(manager->store, owner, name, 0, record, err) ||
           (err->kind == ERROR_NOT_FOUND &&
            error_set(err, ERROR_NOT_FOUND, "there is no snapshot \"%.64s\"", name));
}

bool snapshot_is_known(const struct manager *manager, const char *owner, const char *name)
{
    AUTO_ROWS struct rows rows =
        store_read(manager->store, SQL("SELECT 1 " OF_OWNER "AND " INTENDED_NAME " = ?",
                                       SQL_TEXT(owner), SQL_TEXT(name)));

    return rows_next(&rows);
}

static json_t *fact(const struct record *record, const char *key)
{
    return json_object_get(json_object_get(record->settings, SNAPSHOT_SETTING), key);
}

json_t *snapshot_model(const struct record *record)
{
    return json_pack("{sO sO ss? ss? ss sO sO}", "name", fact(record, "name"), "session_id",
                     fact(record, "session"), "kernel", record_setting(record, "kernel"), "profile",
                     record_setting(record, "profile"), "created_at",
                     clock_format(record->created_us).text, "bytes", fact(record, "bytes"),
                     "not_carried", json_object_get(saved_manifest(record), "not_carried"));
}

bool snapshots_list(const struct manager *manager, struct snapshot_page *page, json_t *models,
                    struct error *err)
{
    for (;;) {
        AUTO_RECORD struct record record = {0};

        if (!record_load_snapshot(manager->store, page->owner, page->name, page->after, &record,
                                  err)) {
            page->after = 0;
            return err->kind == ERROR_NOT_FOUND;
        }
        if (!page->session_id ||
            strcmp(page->session_id, json_string_value(fact(&record, "session"))) == 0) {
            if ((int64_t)json_array_size(models) == page->limit)
                return true;
            json_array_append_new(models, snapshot_model(&record));
        }
        page->after = record.key;
    }
}

char *snapshot_files_path(const struct manager *manager, const struct record *record)
{
    return alloc_format("%s/saved/%s/files", manager->state->path, record->id.text);
}

bool snapshot_check_room(const struct manager *manager, const char *owner, const char *name,
                         int64_t bytes, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(manager->store, SQL("SELECT count(*), sum(workspace_bytes) " OF_OWNER
                                       "AND snapshot NOT IN ('', ?)",
                                       SQL_TEXT(owner), SQL_TEXT(name)));

    if (!rows_next(&rows))
        return rows_check(&rows, err);
    if (rows_int(&rows, 0) >= manager->max_snapshots)
        return error_set(err, ERROR_OVER_QUOTA,
                         "this token already has %" PRId64 " snapshots (max_snapshots)",
                         rows_int(&rows, 0));
    return manager->max_snapshots_mb == 0 ||
           rows_int(&rows, 1) + bytes <= manager->max_snapshots_mb * (int64_t)MIB ||
           error_set(err, ERROR_OVER_QUOTA,
                     "this token's snapshots would take over %" PRId64 " MB (max_snapshots_mb)",
                     manager->max_snapshots_mb);
}

static bool hide(struct store *store, const struct record *record, struct error *err)
{
    return store_write(store,
                       SQL("UPDATE sessions SET snapshot = '', stopped = created WHERE key = ?",
                           SQL_INT(record->key)),
                       err);
}

bool snapshot_insert(struct manager *manager, struct record *record, struct error *err)
{
    struct store *store = manager->store;

    if (store_begin(store, err) &&
        store_finish(store,
                     record_insert(store, record, &(struct idempotency){0}, NULL, err) &&
                         hide(store, record, err),
                     err))
        return true;
    record->key = 0;
    return false;
}

static bool take_name(struct store *store, const struct record *record, const struct record *old,
                      struct error *err)
{
    return (!old->key || hide(store, old, err)) && record_save_settings(store, record, err) &&
           store_write(store,
                       SQL("UPDATE sessions SET snapshot = ?, workspace_bytes = ? WHERE key = ?",
                           SQL_TEXT(json_string_value(fact(record, "name"))),
                           SQL_INT(json_integer_value(fact(record, "bytes"))),
                           SQL_INT(record->key)),
                       err);
}

bool snapshot_publish(struct manager *manager, const struct record *record, struct error *err)
{
    const char *name = json_string_value(fact(record, "name"));
    struct store *store = manager->store;
    AUTO_RECORD struct record old = {0};

    if (!snapshot_check_room(manager, record->owner, name,
                             json_integer_value(fact(record, "bytes")), err) ||
        (!snapshot_find(manager, record->owner, name, &old, err) && err->kind != ERROR_NOT_FOUND) ||
        !store_begin(store, err) || !store_finish(store, take_name(store, record, &old, err), err))
        return false;
    if (old.key && !snapshot_delete(manager, &old, err))
        log_warning(old.id.text, "delete a snapshot that was replaced: %s", err->message);
    return true;
}

static bool is_in_use(const struct manager *manager, int64_t key)
{
    const struct snapshot_use *use;

    LIST_FOREACH (use, &manager->snapshot_uses, entry) {
        if (use->key == key)
            return true;
    }
    return false;
}

bool snapshot_delete(struct manager *manager, const struct record *record, struct error *err)
{
    struct snapshot_use *use;

    if (!is_in_use(manager, record->key))
        return archive_delete_stopped(manager->archive, record, "a snapshot, no longer wanted",
                                      err);
    if (!hide(manager->store, record, err))
        return false;
    LIST_FOREACH (use, &manager->snapshot_uses, entry)
        use->is_deleted |= use->key == record->key;
    return true;
}

void snapshot_use_begin(struct snapshot_use *use, struct manager *manager,
                        const struct record *record)
{
    *use = (struct snapshot_use){.manager = manager, .key = record->key, .id = record->id};
    LIST_INSERT_HEAD(&manager->snapshot_uses, use, entry);
}

void snapshot_use_end(struct snapshot_use *use)
{
    struct manager *manager = TAKE(use->manager);
    struct error err;

    if (!manager)
        return;
    LIST_REMOVE(use, entry);
    if (use->is_deleted && !is_in_use(manager, use->key) &&
        !snapshot_delete(manager, &(struct record){.key = use->key, .id = use->id}, &err))
        log_warning(use->id.text, "delete a snapshot: %s", err.message);
}

void snapshots_sweep(struct manager *manager)
{
    struct error err;

    if (!store_write(manager->store,
                     SQL("UPDATE sessions SET deleted = 1 "
                         "WHERE snapshot NOTNULL AND NOT deleted AND snapshot = ''"),
                     &err))
        log_warning(NULL, "delete incomplete snapshots: %s", err.message);
}
