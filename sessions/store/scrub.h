#pragma once

#include <sqlite3.h>

/* Keeps stale copies of rows out of a database file.
 *
 * SQLite's secure_delete zeroes a row where it lies when it is deleted. But a row that has moved
 * between pages may have left a copy in the unused middle of the first, and that copy stays. */

enum {
    SCRUB_PAGE_BYTES = 4096,

    /* With more, the page number that starts an overflow page could pass for a leaf's type. */
    SCRUB_MAX_PAGES = (0x0a << 24) - 1,
};

/* From now on, this connection zeroes the unused middle of each leaf that it writes to the file.
 * For the loop's thread, before any other uses the connection. */
void scrub_writes(sqlite3 *db);
