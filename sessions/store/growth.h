#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

/* Keeps a database from growing into its disk's reserve: a write that would fails with SQLITE_FULL,
 * as on a disk that is full. Once the reserve is reached it may still grow by 1 MiB, so that a cell
 * can be run to delete files. */
struct growth {
    int64_t reserve_bytes;
    bool is_at_reserve;
    int64_t base_pages; /* from which that 1 MiB counts */
    int64_t room_bytes; /* as of the latest review */
    int64_t reviewed_ms;
};

/* Sets the database's limit from the space that is free now. */
void growth_review(struct growth *growth, sqlite3 *db);

bool growth_needs_review(const struct growth *growth);
