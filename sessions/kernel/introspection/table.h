#pragma once

#include "protocol/base/uuid.h"
#include "sessions/kernel/introspection/query.h"

/* A cell's result as {"columns": [{"name", "type"}], "rows": [[...]], "row_count"}, if it is a
 * frame or series of pandas, Polars or Arrow, a DuckDB relation, or the result of SQL. `row_count`
 * is null for a relation that takes too long to count. "column_count" is there too if columns were
 * left out, and "columns_name" if they have one. docs/languages.md says how values are written. */

enum {
    TABLE_MAX_ROWS = 10000,
    /* Rows are left out to stay within this. */
    TABLE_MAX_BYTES = 1024 * 1024,
};

/* The metadata of an execute_request whose result is wanted as a table. */
#define TABLE_REQUEST_METADATA "{\"cellblock_table\":true}"

/* Has a Python kernel keep the rows that it shows for a DuckDB relation, without which that has no
 * table. Only requests with that metadata see a difference. It lasts as long as the kernel's
 * process, and goes ahead of whatever is sent next. */
void table_prepare(struct kernel *kernel);

/* Judges by the look of an execute_result, and asks the kernel nothing. */
bool table_is_likely(const struct kernel *kernel, const struct message *execute_result);

/* Asks for the result of cell `execution_count`, with its first `max_rows` rows. `done` runs once,
 * from the loop, unless query_cancel comes first. `table` has that shape and no other members, or
 * is empty if there is none to be had. The kernel also marks the result as that of `execution`, for
 * arrow.h. Returns NULL, without calling `done`, on failure. */
struct query *table_fetch(struct kernel *kernel, const struct uuid *execution,
                          int64_t execution_count, int64_t max_rows,
                          void (*done)(struct bytes table, void *context), void *context);
