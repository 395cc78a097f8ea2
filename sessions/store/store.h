#pragma once

#include <event2/event.h>
#include <stdint.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"

/* The SQLite database in the state directory; schema.c describes it.
 *
 * A write that has returned survives SIGKILL, and a thread puts it on disk within a second. A row
 * that is deleted leaves its files, and gives back its space, within seconds. A disk that is full,
 * or down to its reserve, is an error with ENOSPC in `errnum`. */
struct store;

/* Creates the file if need be, and migrates an older one. A newer one is refused untouched. */
struct store *store_open(struct event_base *loop, const char *path, struct error *err);
void store_close(struct store *store);

/* The free space that the store must leave on its disk. It is 0 at first. */
void store_set_reserve(struct store *store, int64_t reserve_bytes);

/* Frees the pages that it keeps in memory. */
void store_drop_cache(struct store *store);

/* Fails if the store has been found damaged, or if a write found the disk full and it still is. */
bool store_check(struct store *store, struct error *err);

/* Asks the disk whether a few small writes would fit. */
bool store_has_room(struct store *store);

/* Frees a little of the disk, once, for a write that failed with ENOSPC and will free more. */
void store_make_room(struct store *store);

/* SQL and the values for its question marks: SQL("... WHERE key = ?", SQL_INT(key)). The text must
 * be a literal, because its address finds the prepared statement. Values are borrowed for as long
 * as the statement runs. */
struct sql_value {
    enum {
        SQL_IS_NULL,
        SQL_IS_INT,
        SQL_IS_TEXT,
        SQL_IS_BYTES
    } kind;
    int64_t number;
    const char *text;
    struct bytes bytes;
};

struct sql {
    const char *text;
    const struct sql_value *values;
};

#define SQL(text, ...) ((struct sql){"" text, (const struct sql_value[]){{0}, __VA_ARGS__} + 1})
#define SQL_NULL ((struct sql_value){.kind = SQL_IS_NULL})
#define SQL_INT(value) ((struct sql_value){SQL_IS_INT, .number = (int64_t)(value)})
#define SQL_TEXT(value) ((struct sql_value){SQL_IS_TEXT, .text = (value)}) /* NULL is NULL */
#define SQL_BYTES(value) ((struct sql_value){SQL_IS_BYTES, .bytes = (value)})

bool store_write(struct store *store, struct sql sql, struct error *err);

/* Of the latest write. */
int64_t store_inserted_key(const struct store *store);
int64_t store_changed_rows(const struct store *store);

/* Makes the writes up to store_finish one step. Steps nest, and none may span a turn of the loop:
 *
 *     return store_begin(store, err) && store_finish(store, write_both(store, err), err);
 *
 * store_finish keeps the writes if `succeeded`, and returns whether they were kept. */
bool store_begin(struct store *store, struct error *err);
bool store_finish(struct store *store, bool succeeded, struct error *err);

/* The result of a query:
 *
 *     AUTO_ROWS struct rows rows = store_read(store, SQL(...));
 *     while (rows_next(&rows))
 *         ...
 *     return rows_check(&rows, err);
 *
 * A query's values are copied. One statement cannot run twice at the same time. */
struct rows {
    struct store *store;
    struct sqlite3_stmt *statement;
    int status;
};

struct rows store_read(struct store *store, struct sql sql);
bool rows_next(struct rows *rows);

/* Fails if rows_next stopped for any reason but the end. */
bool rows_check(const struct rows *rows, struct error *err);

void rows_close(struct rows *rows);
#define AUTO_ROWS CLEANUP(rows_close)

/* Columns of the present row, valid until the next. NULL reads as 0, NULL and no bytes. */
int64_t rows_int(const struct rows *rows, int column);
const char *rows_text(const struct rows *rows, int column);
struct bytes rows_bytes(const struct rows *rows, int column);

/* For statements that cannot be literals. Only this folder may use it. */
struct sqlite3 *store_connection(const struct store *store);
