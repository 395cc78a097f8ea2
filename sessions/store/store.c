#include "sessions/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/log.h"
#include "sessions/store/ballast.h"
#include "sessions/store/flusher.h"
#include "sessions/store/growth.h"
#include "sessions/store/move_log.h"
#include "sessions/store/schema.h"
#include "sessions/store/scrub.h"

/* Well above the number of statements in the program, and a power of two. */
enum {
    CACHE_SLOTS = 512
};

#define FEW_WRITES_BYTES ((int64_t)(256 * KIB))
#define LITTLE_ROOM_BYTES ((int64_t)(64 * MIB))

struct store {
    sqlite3 *db;
    struct flusher *flusher;
    struct growth growth;
    char *ballast;
    bool was_full;
    bool is_damaged;
    unsigned depth;
    struct cached {
        const char *text;
        sqlite3_stmt *statement;
    } cache[CACHE_SLOTS];
};

static bool report_full(struct error *err)
{
    error_set(err, ERROR_UNAVAILABLE,
              "the store: the disk is full, or down to its reserve (disk_reserve_mb)");
    err->errnum = ENOSPC;
    return false;
}

static bool report_damage(struct error *err)
{
    return error_set(err, ERROR_FAILED,
                     "the store is damaged: with the gateway stopped, restore store.db from a "
                     "backup or move it away");
}

static bool fail(struct store *store, int status, struct error *err)
{
    int errnum = status == SQLITE_IOERR ? sqlite3_system_errno(store->db) : 0;

    if (status == SQLITE_FULL || errnum == ENOSPC || errnum == EDQUOT) {
        store->was_full = true;
        return report_full(err);
    }
    if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB) {
        store->is_damaged = true;
        return report_damage(err);
    }
    return error_set(err, ERROR_FAILED, "the store: %s", sqlite3_errmsg(store->db));
}

static void review_room(struct store *store)
{
    growth_review(&store->growth, store->db);
    if (store->growth.room_bytes < LITTLE_ROOM_BYTES)
        flusher_empty_log(store->flusher);
}

void store_set_reserve(struct store *store, int64_t reserve_bytes)
{
    store->growth.reserve_bytes = reserve_bytes;
    review_room(store);
}

bool store_has_room(struct store *store)
{
    review_room(store);
    return store->growth.room_bytes >= FEW_WRITES_BYTES && ballast_take(store->ballast);
}

bool store_check(struct store *store, struct error *err)
{
    if (store->is_damaged)
        return report_damage(err);
    store->was_full = store->was_full && !store_has_room(store);
    return !store->was_full || report_full(err);
}

void store_make_room(struct store *store)
{
    ballast_drop(store->ballast);
    store->was_full = true;
    store->growth.is_at_reserve = false;
    review_room(store);
}

static int bind_value(sqlite3_stmt *statement, int position, const struct sql_value *value,
                      sqlite3_destructor_type lifetime)
{
    switch (value->kind) {
    case SQL_IS_INT:
        return sqlite3_bind_int64(statement, position, value->number);
    case SQL_IS_TEXT:
        return sqlite3_bind_text(statement, position, value->text, -1, lifetime);
    case SQL_IS_BYTES:
        return sqlite3_bind_blob64(statement, position, value->bytes.data ? value->bytes.data : "",
                                   value->bytes.len, lifetime);
    default:
        return sqlite3_bind_null(statement, position);
    }
}

static struct rows prepare(struct store *store, struct sql sql, sqlite3_destructor_type lifetime)
{
    size_t slot = (uintptr_t)sql.text % CACHE_SLOTS;
    struct rows rows = {.store = store, .status = SQLITE_OK};

    while (store->cache[slot].text && store->cache[slot].text != sql.text)
        slot = (slot + 1) % CACHE_SLOTS;

    struct cached *cached = &store->cache[slot];
    cached->text = sql.text;
    if (!cached->statement) {
        rows.status = sqlite3_prepare_v3(store->db, sql.text, -1, SQLITE_PREPARE_PERSISTENT,
                                         &cached->statement, NULL);
    }
    rows.statement = cached->statement;
    for (int i = 0; rows.status == SQLITE_OK && i < sqlite3_bind_parameter_count(rows.statement);
         i++)
        rows.status = bind_value(rows.statement, i + 1, &sql.values[i], lifetime);
    return rows;
}

struct rows store_read(struct store *store, struct sql sql)
{
    return prepare(store, sql, SQLITE_TRANSIENT); /* NOLINT(performance-no-int-to-ptr) */
}

bool rows_next(struct rows *rows)
{
    if (rows->status == SQLITE_OK || rows->status == SQLITE_ROW)
        rows->status = sqlite3_step(rows->statement);
    return rows->status == SQLITE_ROW;
}

bool rows_check(const struct rows *rows, struct error *err)
{
    return rows->status == SQLITE_DONE || rows->status == SQLITE_ROW ||
           fail(rows->store, rows->status, err);
}

void rows_close(struct rows *rows)
{
    if (!rows->statement)
        return;
    sqlite3_reset(rows->statement);
    sqlite3_clear_bindings(TAKE(rows->statement));
}

int64_t rows_int(const struct rows *rows, int column)
{
    return sqlite3_column_int64(rows->statement, column);
}

const char *rows_text(const struct rows *rows, int column)
{
    return (const char *)sqlite3_column_text(rows->statement, column);
}

struct bytes rows_bytes(const struct rows *rows, int column)
{
    const char *data = sqlite3_column_blob(rows->statement, column);

    return (struct bytes){data ? data : "", (size_t)sqlite3_column_bytes(rows->statement, column)};
}

bool store_write(struct store *store, struct sql sql, struct error *err)
{
    /* Some failures make SQLite undo the whole step, and what followed would be kept by itself. */
    if (store->depth > 0 && sqlite3_get_autocommit(store->db))
        return error_set(err, ERROR_FAILED, "the store: an earlier part of this write failed");
    if (store->depth == 0 && growth_needs_review(&store->growth))
        review_room(store);

    AUTO_ROWS struct rows rows = prepare(store, sql, SQLITE_STATIC);
    while (rows_next(&rows)) {
    }
    return rows_check(&rows, err);
}

sqlite3 *store_connection(const struct store *store)
{
    return store->db;
}

int64_t store_inserted_key(const struct store *store)
{
    return sqlite3_last_insert_rowid(store->db);
}

int64_t store_changed_rows(const struct store *store)
{
    return sqlite3_changes(store->db);
}

bool store_begin(struct store *store, struct error *err)
{
    if (!store_write(store, SQL("SAVEPOINT step"), err))
        return false;
    store->depth++;
    return true;
}

bool store_finish(struct store *store, bool succeeded, struct error *err)
{
    bool kept = succeeded && store_write(store, SQL("RELEASE step"), err);

    store->depth--;
    if (!kept && !sqlite3_get_autocommit(store->db)) {
        sqlite3_exec(store->db, store->depth > 0 ? "ROLLBACK TO step; RELEASE step" : "ROLLBACK",
                     NULL, NULL, NULL);
    }
    return kept;
}

/* A store of format 1 was made without auto_vacuum, which only a rewrite can turn on. */
static void make_shrinkable(struct store *store)
{
    AUTO_ROWS struct rows rows = store_read(store, SQL("PRAGMA auto_vacuum"));

    if (!rows_next(&rows) || rows_int(&rows, 0) != 0)
        return;
    rows_close(&rows);
    log_info(NULL, "rewriting the store, so that it can give back the space of what is deleted");
    if (sqlite3_exec(store->db, "PRAGMA temp_store = FILE; PRAGMA auto_vacuum = FULL; VACUUM", NULL,
                     NULL, NULL) != SQLITE_OK)
        log_warning(NULL, "the rewrite is left for the next start: %s", sqlite3_errmsg(store->db));
    sqlite3_exec(store->db, "PRAGMA temp_store = MEMORY", NULL, NULL, NULL);
}

static bool connect_to(struct store *store, const char *path, struct error *err)
{
    /* With these settings a commit only writes to the log; the flusher does the syncing. */
    static const char settings[] = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                                   "PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;"
                                   "PRAGMA secure_delete = ON;";
    /* These take effect only before the first table is made. */
    static const char first_settings[] = "PRAGMA page_size = 4096; PRAGMA auto_vacuum = FULL;";
    struct stat file;
    /* SQLite would make it readable by all. */
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0 || fstat(fd, &file) < 0)
        return error_errno(err, "open it");
    fd_close(&fd);

    int status =
        sqlite3_open_v2(path, &store->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    if (status == SQLITE_OK)
        scrub_writes(store->db);
    if (status == SQLITE_OK && file.st_size == 0)
        status = sqlite3_exec(store->db, first_settings, NULL, NULL, NULL);
    if (status == SQLITE_OK)
        status = sqlite3_exec(store->db, "SELECT 1 FROM sqlite_schema", NULL, NULL, NULL);
    if (status == SQLITE_OK && !schema_is_known(store->db, err))
        return false;
    if (status == SQLITE_OK)
        status = sqlite3_exec(store->db, settings, NULL, NULL, NULL);
    return status == SQLITE_OK ? schema_migrate(store->db, err) : fail(store, status, err);
}

struct store *store_open(struct event_base *loop, const char *path, struct error *err)
{
    struct store *store = alloc_zeroed(sizeof(*store));

    /* A gateway must be able to start on a full disk, to be asked to clear it. */
    store->ballast = alloc_format("%s-ballast", path);
    ballast_drop(store->ballast);
    if (connect_to(store, path, err)) {
        make_shrinkable(store);
        store->flusher = flusher_new(loop, store->db, err);
    }
    if (store->flusher) {
        store->was_full = !store_has_room(store);
        move_log_recover(store);
        return store;
    }
    error_wrap(err, "%s", path);
    store_close(store);
    return NULL;
}

void store_drop_cache(struct store *store)
{
    sqlite3_db_release_memory(store->db);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    flusher_free(store->flusher);
    for (size_t i = 0; i < CACHE_SLOTS; i++)
        sqlite3_finalize(store->cache[i].statement);
    sqlite3_close(store->db);
    free(store->ballast);
    free(store);
}
