#pragma once

#include "protocol/base/bytes.h"

/* What a request's `kernel` says for SQL. */
#define SQL_KERNEL "sql"

/* The Python cell that runs `sql` on DuckDB's default connection, in the session's Python kernel.
 * The last statement's rows are its result, which table_fetch understands. `options` have passed
 * sql_options_check. The caller frees it. */
char *sql_to_python(struct bytes sql, const char *options);
