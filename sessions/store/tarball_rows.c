#include "sessions/store/tarball_rows.h"

#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/uuid.h"

enum {
    STEP_ROWS = 256,
    STEP_BYTES = 1024 * 1024,
    BUSY_MS = 5000,
};

#define OWN "IN (SELECT key FROM main.sessions)"
#define COPY(table, condition) \
    "CREATE TABLE main." table " AS SELECT * FROM store." table " WHERE " condition ";"

/* One transaction, so it reads the store as of one moment. */
static const char *const export_steps[] = {
    "BEGIN",
    "CREATE TABLE main.sessions AS SELECT * FROM store.sessions WHERE move = %Q AND NOT deleted",
    COPY("executions", "session " OWN),
    COPY("notebooks", "session " OWN),
    COPY("notebook_metadata", "notebook IN (SELECT key FROM main.notebooks)"),
    COPY("cells", "notebook IN (SELECT key FROM main.notebooks)"),
    COPY("outputs", "execution IN (SELECT key FROM main.executions)"),
    COPY("output_starts", "execution IN (SELECT key FROM main.executions)"),
    COPY("displays", "session " OWN),
    COPY("state_log", "session " OWN),
    COPY("commands", "session " OWN),
    COPY("command_output", "session " OWN),
    COPY("aliases", "session " OWN),
    COPY("refusals", "session " OWN),

    "CREATE TEMP TABLE shown AS SELECT execution, session, max(shared_until) AS until, 0 AS size"
    "  FROM main.cells JOIN main.notebooks ON notebooks.key = notebook WHERE shared_until NOTNULL"
    "  AND execution NOT IN (SELECT key FROM main.executions) GROUP BY execution",
    "INSERT INTO main.outputs SELECT outputs.* FROM shown CROSS JOIN store.outputs"
    "  USING (execution) WHERE number <= until AND type != 'update_display_data'",
    "UPDATE shown SET size = (SELECT coalesce(sum(length(content)), 0) FROM store.outputs"
    "  WHERE execution = shown.execution AND number <= until)",
    "INSERT INTO main.executions SELECT * FROM store.executions"
    "  WHERE key IN (SELECT execution FROM shown)",
    "UPDATE main.executions SET session = shown.session, recorded_bytes = size,"
    "  status = 'inherited', message_key = 0, cell_id = NULL, idempotency_key = NULL,"
    "  fingerprint = NULL, plan = NULL, progress = NULL, error = NULL, files = NULL,"
    "  result_table = NULL, code = x'' FROM shown WHERE key = shown.execution",
    "UPDATE main.sessions SET recorded_bytes = recorded_bytes +"
    "  (SELECT coalesce(sum(size), 0) FROM shown WHERE session = sessions.key)",

    /* The original may be on the other node already, or come to it later. */
    "UPDATE main.executions SET id = lower(hex(randomblob(16))) WHERE status = 'inherited'",

    /* Triggers count the cells again. */
    "UPDATE main.notebooks SET cell_count = 0, bytes = bytes -"
    "  (SELECT coalesce(sum(bytes), 0) FROM main.cells WHERE notebook = notebooks.key)",
    "COMMIT",
};

/* Each comes after those that it refers to. */
static const struct table {
    const char *name;
    const char *order;
    const char *referred_to_as; /* by columns that hold its keys */
} tables[] = {
    {"sessions", "key", "session"},
    {"executions", "key", "execution"},
    {"notebooks", "key", "notebook"},
    {"state_log", "key", "target"},
    {"cells", "key", NULL},
    {"notebook_metadata", "rowid", NULL},
    {"outputs", "rowid", NULL},
    {"output_starts", "rowid", NULL},
    {"displays", "rowid", NULL},
    {"commands", "rowid", NULL},
    {"command_output", "rowid", NULL},
    {"aliases", "rowid", NULL},
    {"refusals", "rowid", NULL},
};

struct new_keys {
    struct new_key {
        int64_t old, new;
    } * items; /* in the order of `old` */
    size_t count;
    size_t capacity;
};

struct tarball_rows {
    struct store *store;
    sqlite3 *db;
    struct uuid move_id;
    size_t table;
    sqlite3_stmt *select; /* these two are for that table */
    sqlite3_stmt *insert;
    struct new_keys keys[ARRAY_LEN(tables)];
};

static bool fail(sqlite3 *db, struct error *err)
{
    return error_set(err, ERROR_FAILED, "the sessions' rows: %s", sqlite3_errmsg(db));
}

static bool run_with(sqlite3 *db, const char *format, const char *text)
{
    char *sql = alloc_check(sqlite3_mprintf(format, text));
    int status = sqlite3_exec(db, sql, NULL, NULL, NULL);

    sqlite3_free(sql);
    return status == SQLITE_OK;
}

bool tarball_rows_write(const struct state_dir *state, const char *move_id, const char *path,
                        struct error *err)
{
    AUTO_FREE char *store = alloc_format("%s/store.db", state->path);
    sqlite3 *db = NULL;
    bool is_well =
        sqlite3_open(path, &db) == SQLITE_OK && sqlite3_busy_timeout(db, BUSY_MS) == SQLITE_OK &&
        run_with(db,
                 "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY;"
                 "ATTACH %Q AS store",
                 store);

    for (size_t i = 0; is_well && i < ARRAY_LEN(export_steps); i++)
        is_well = run_with(db, export_steps[i], move_id);
    if (!is_well)
        fail(db, err);
    sqlite3_close(db);
    return is_well;
}

struct tarball_rows *tarball_rows_open(struct store *store, const char *path, const char *move_id,
                                       struct error *err)
{
    struct tarball_rows *rows = alloc_zeroed(sizeof(*rows));

    rows->store = store;
    rows->move_id = uuid_of(move_id);
    if (sqlite3_open_v2(path, &rows->db, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK) {
        sqlite3_db_config(rows->db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
        sqlite3_db_config(rows->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
        return rows;
    }
    fail(rows->db, err);
    tarball_rows_free(rows);
    return NULL;
}

static void close_table(struct tarball_rows *rows)
{
    sqlite3_finalize(TAKE(rows->select));
    sqlite3_finalize(TAKE(rows->insert));
}

void tarball_rows_free(struct tarball_rows *rows)
{
    if (!rows)
        return;
    close_table(rows);
    sqlite3_close(rows->db);
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        free(rows->keys[i].items);
    free(rows);
}

/* A column that only a later version has fails here, so nothing is silently dropped. */
static bool open_table(struct tarball_rows *rows, struct error *err)
{
    const struct table *table = &tables[rows->table];
    AUTO_FREE char *query = alloc_format("SELECT * FROM %s ORDER BY %s", table->name, table->order);
    AUTO_BUFFER struct buffer names = {0};
    AUTO_BUFFER struct buffer marks = {0};
    sqlite3 *db = store_connection(rows->store);

    if (sqlite3_prepare_v2(rows->db, query, -1, &rows->select, NULL) != SQLITE_OK)
        return fail(rows->db, err);
    for (int i = 0; i < sqlite3_column_count(rows->select); i++) {
        const char *name = sqlite3_column_name(rows->select, i);

        if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz_0123456789")] != '\0')
            return error_set(err, ERROR_INVALID, "the sessions' rows are malformed");
        buffer_format(&names, "%s\"%s\"", i > 0 ? "," : "", name);
        buffer_add(&marks, i > 0 ? ",?" : "?");
    }

    AUTO_FREE char *insert =
        alloc_format("INSERT INTO %s (%s) VALUES (%s)", table->name, names.data, marks.data);
    return sqlite3_prepare_v2(db, insert, -1, &rows->insert, NULL) == SQLITE_OK || fail(db, err);
}

static int compare_keys(const void *first, const void *second)
{
    const struct new_key *a = first, *b = second;

    return (a->old > b->old) - (a->old < b->old);
}

/* 0 if that row did not come along. */
static int64_t find_new_key(const struct new_keys *keys, int64_t old)
{
    const struct new_key *found = keys->count == 0
                                      ? NULL
                                      : bsearch(&(struct new_key){.old = old}, keys->items,
                                                keys->count, sizeof(*keys->items), compare_keys);

    return found ? found->new : 0;
}

static void note_new_key(struct new_keys *keys, struct new_key key)
{
    if (keys->count == keys->capacity) {
        keys->capacity = 2 * keys->capacity + 16;
        keys->items = alloc_resize(keys->items, keys->capacity, sizeof(*keys->items));
    }
    keys->items[keys->count++] = key;
}

static void bind_column(struct tarball_rows *rows, int column)
{
    const char *name = sqlite3_column_name(rows->select, column);
    bool is_session = rows->table == 0;

    for (size_t i = 0; i < ARRAY_LEN(tables); i++) {
        if (strcmp(name, tables[i].referred_to_as ?: "") != 0)
            continue;

        int64_t key = find_new_key(&rows->keys[i], sqlite3_column_int64(rows->select, column));
        if (key)
            sqlite3_bind_int64(rows->insert, column + 1, key);
        return;
    }
    if (is_session && strcmp(name, "snapshot") == 0)
        sqlite3_bind_text(rows->insert, column + 1, "", 0, SQLITE_STATIC);
    else if (is_session && strcmp(name, "move") == 0)
        sqlite3_bind_text(rows->insert, column + 1, rows->move_id.text, -1, SQLITE_STATIC);
    else if (strcmp(name, "key") != 0 && !(is_session && strcmp(name, "idempotency_key") == 0))
        sqlite3_bind_value(rows->insert, column + 1, sqlite3_column_value(rows->select, column));
}

/* A session that comes back may find that its forks inherited outputs under its executions' ids. */
static bool free_execution_id(struct tarball_rows *rows, const char *id, struct error *err)
{
    return store_write(rows->store,
                       SQL("UPDATE executions SET id = lower(hex(randomblob(16))) "
                           "WHERE id = ? AND status = 'inherited'",
                           SQL_TEXT(id)),
                       err);
}

static bool take_row(struct tarball_rows *rows, int64_t *bytes, struct error *err)
{
    const struct table *table = &tables[rows->table];
    int64_t old_key = sqlite3_column_int64(rows->select, 0);

    const char *id = table == tables || table == tables + 1
                         ? (const char *)sqlite3_column_text(rows->select, 1)
                         : NULL;

    /* It becomes part of paths. */
    if (table == tables &&
        (!id || !uuid_is_valid(id) || strcmp(sqlite3_column_name(rows->select, 1), "id") != 0))
        return error_set(err, ERROR_INVALID, "a session's id is malformed");
    sqlite3_reset(rows->insert);
    sqlite3_clear_bindings(rows->insert);
    for (int i = 0; i < sqlite3_column_count(rows->select); i++) {
        bind_column(rows, i);
        if (sqlite3_column_type(rows->select, i) == SQLITE_BLOB)
            *bytes += sqlite3_column_bytes(rows->select, i);
    }
    if (strcmp(table->name, "executions") == 0 && !free_execution_id(rows, id, err))
        return false;
    if (sqlite3_step(rows->insert) != SQLITE_DONE)
        return fail(store_connection(rows->store), err);
    if (table->referred_to_as)
        note_new_key(&rows->keys[rows->table],
                     (struct new_key){old_key, store_inserted_key(rows->store)});
    return true;
}

static bool take_some(struct tarball_rows *rows, struct error *err)
{
    int64_t bytes = 0;

    for (int i = 0; i < STEP_ROWS && bytes < STEP_BYTES && rows->table < ARRAY_LEN(tables); i++) {
        if (!rows->select && !open_table(rows, err))
            return false;

        int status = sqlite3_step(rows->select);
        if (status == SQLITE_DONE) {
            close_table(rows);
            rows->table++;
        } else if (status == SQLITE_ROW ? !take_row(rows, &bytes, err) : !fail(rows->db, err)) {
            return false;
        }
    }
    return true;
}

bool tarball_rows_take_some(struct tarball_rows *rows, bool *is_done, struct error *err)
{
    bool is_well =
        store_begin(rows->store, err) && store_finish(rows->store, take_some(rows, err), err);

    *is_done = is_well && rows->table == ARRAY_LEN(tables);
    return is_well;
}

/* A session here that has the same idempotency key keeps it. */
bool tarball_rows_publish(struct tarball_rows *rows, struct error *err)
{
    int status = sqlite3_prepare_v2(rows->db, "SELECT key, snapshot, idempotency_key FROM sessions",
                                    -1, &rows->select, NULL);
    bool is_well = status == SQLITE_OK || fail(rows->db, err);

    while (is_well && (status = sqlite3_step(rows->select)) == SQLITE_ROW) {
        int64_t key = find_new_key(&rows->keys[0], sqlite3_column_int64(rows->select, 0));
        const char *snapshot = (const char *)sqlite3_column_text(rows->select, 1);
        const char *idempotency_key = (const char *)sqlite3_column_text(rows->select, 2);

        is_well = store_write(rows->store,
                              SQL("UPDATE sessions SET snapshot = ?, move = NULL WHERE key = ?",
                                  SQL_TEXT(snapshot), SQL_INT(key)),
                              err) &&
                  store_write(rows->store,
                              SQL("UPDATE OR IGNORE sessions SET idempotency_key = ? WHERE key = ?",
                                  SQL_TEXT(idempotency_key), SQL_INT(key)),
                              err);
    }
    is_well = is_well && (status == SQLITE_DONE || fail(rows->db, err));
    close_table(rows);
    return is_well;
}
