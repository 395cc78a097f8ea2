#include "sessions/store/record.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"

#define SELECT_ANY                                                                      \
    "SELECT key, id, owner, workspace, settings, created, last_activity, stop_reason, " \
    "fingerprint FROM sessions WHERE NOT deleted "
#define SELECT_RECORD SELECT_ANY "AND snapshot IS NULL "

enum {
    FINGERPRINT_COLUMN = 8
};

void record_clear(struct record *record)
{
    free(record->owner);
    free(record->workspace);
    free(record->stop_reason);
    json_decref(record->settings);
    *record = (struct record){0};
}

bool idempotency_check(const struct idempotency *idempotency, int64_t stored, struct error *err)
{
    return (uint64_t)stored == idempotency->fingerprint ||
           error_set(err, ERROR_CONFLICT, "this Idempotency-Key was used for a different request");
}

bool record_insert(struct store *store, struct record *record,
                   const struct idempotency *idempotency, const char *live, struct error *err)
{
    AUTO_FREE char *settings = json_to_text(record->settings);

    record->created_us = record->last_activity_us = clock_wall_us();
    if (!store_write(store,
                     SQL("INSERT INTO sessions (id, owner, workspace, settings, created, "
                         "last_activity, idempotency_key, fingerprint, live) "
                         "VALUES (?, ?, ?, ?, ?5, ?5, ?, ?, CAST(? AS BLOB))",
                         SQL_TEXT(record->id.text), SQL_TEXT(record->owner),
                         SQL_TEXT(record->workspace), SQL_BYTES(bytes_of(settings)),
                         SQL_INT(record->created_us), SQL_TEXT(idempotency->key),
                         SQL_INT(idempotency->fingerprint), SQL_TEXT(live)),
                     err))
        return false;
    record->key = store_inserted_key(store);
    return true;
}

static bool read_row(struct rows *rows, struct record *record, struct error *err)
{
    if (!rows_next(rows))
        return rows_check(rows, err) && error_set(err, ERROR_NOT_FOUND, "there is no such session");

    record->key = rows_int(rows, 0);
    record->id = uuid_of(rows_text(rows, 1));
    record->owner = alloc_string(rows_text(rows, 2));
    record->workspace = alloc_string(rows_text(rows, 3));
    record->settings = json_parse_object(rows_bytes(rows, 4), err);
    record->created_us = rows_int(rows, 5);
    record->last_activity_us = rows_int(rows, 6);
    record->stop_reason = alloc_string(rows_text(rows, 7));
    return record->settings ||
           error_set(err, ERROR_FAILED, "the store: session %s is damaged", record->id.text);
}

bool record_load(struct store *store, const char *id, struct record *record, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(store, SQL(SELECT_RECORD "AND id = ?", SQL_TEXT(id)));

    return read_row(&rows, record, err);
}

bool record_load_repeated(struct store *store, const char *owner,
                          const struct idempotency *idempotency, struct record *record,
                          struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL(SELECT_RECORD "AND owner = ? AND idempotency_key = ?",
                              SQL_TEXT(owner), SQL_TEXT(idempotency->key)));

    return read_row(&rows, record, err) &&
           idempotency_check(idempotency, rows_int(&rows, FINGERPRINT_COLUMN), err);
}

bool record_load_next(struct store *store, int64_t key, const struct record_filter *filter,
                      struct record *record, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL(SELECT_RECORD
                   "AND key > ? AND owner = coalesce(?, owner) "
                   "AND NOT iif(stopped IS NULL, ?, ?) "
                   "AND (?5 IS NULL OR json_type(CAST(settings AS TEXT), '$.' || ?5) NOTNULL) "
                   "ORDER BY key LIMIT 1",
                   SQL_INT(key), SQL_TEXT(filter->owner), SQL_INT(filter->only_stopped),
                   SQL_INT(filter->only_running), SQL_TEXT(filter->setting)));

    return read_row(&rows, record, err);
}

bool record_load_snapshot(struct store *store, const char *owner, const char *name, int64_t key,
                          struct record *record, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL(SELECT_ANY "AND snapshot NOTNULL AND owner = ? AND snapshot != '' AND "
                              "snapshot = coalesce(?, snapshot) AND key > ? ORDER BY key LIMIT 1",
                   SQL_TEXT(owner), SQL_TEXT(name), SQL_INT(key)));

    return read_row(&rows, record, err);
}

bool record_save(struct store *store, const struct record *record, struct error *err)
{
    AUTO_FREE char *settings = json_to_text(record->settings);

    return store_write(
        store,
        SQL("UPDATE sessions SET settings = ?, last_activity = ?, stop_reason = ?, stopped = ?, "
            "live = iif(?4 IS NULL, live, NULL) WHERE key = ?",
            SQL_BYTES(bytes_of(settings)), SQL_INT(record->last_activity_us),
            SQL_TEXT(record->stop_reason),
            record->stop_reason ? SQL_INT(clock_wall_us()) : SQL_NULL, SQL_INT(record->key)),
        err);
}

bool record_save_settings(struct store *store, const struct record *record, struct error *err)
{
    AUTO_FREE char *settings = json_to_text(record->settings);

    return store_write(store,
                       SQL("UPDATE sessions SET settings = ?, measured = 0 WHERE key = ?",
                           SQL_BYTES(bytes_of(settings)), SQL_INT(record->key)),
                       err);
}

const char *record_setting(const struct record *record, const char *key)
{
    return json_string_value(json_object_get(record->settings, key));
}

bool record_keep_setting(struct store *store, const struct record *record, const char *key,
                         json_t *value, struct error *err)
{
    json_object_set_new(record->settings, key, value);
    return record_save(store, record, err);
}

char *record_workspace_path(const struct record *record, const struct state_dir *state)
{
    if (record->workspace)
        return alloc_format("%s/named/%s/%s", state->path, record->owner, record->workspace);
    return alloc_format("%s/workspaces/%s", state->path, record->id.text);
}
