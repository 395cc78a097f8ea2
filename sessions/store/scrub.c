/* The layout is that of "B-tree Pages" in sqlite.org/fileformat2.html. */

#include "sessions/store/scrub.h"

#include <stdbool.h>
#include <string.h>

enum {
    INDEX_LEAF = 0x0a,
    TABLE_LEAF = 0x0d,
    CELL_COUNT_OFFSET = 3,
    CONTENT_START_OFFSET = 5,
    LEAF_HEADER_BYTES = 8,
};

/* Every connection has the same methods, so one altered copy serves them all. */
static const sqlite3_io_methods *plain_methods;
static sqlite3_io_methods scrubbing_methods;

static size_t read_u16(const unsigned char *bytes)
{
    return (size_t)bytes[0] << 8 | bytes[1];
}

static int write_scrubbed(sqlite3_file *file, const void *data, int len, sqlite3_int64 offset)
{
    const unsigned char *page = data;
    unsigned char copy[SCRUB_PAGE_BYTES];

    if (len != SCRUB_PAGE_BYTES || (page[0] != TABLE_LEAF && page[0] != INDEX_LEAF))
        return plain_methods->xWrite(file, data, len, offset);

    size_t unused_start = LEAF_HEADER_BYTES + 2 * read_u16(page + CELL_COUNT_OFFSET);
    size_t unused_end = read_u16(page + CONTENT_START_OFFSET);

    memcpy(copy, page, sizeof(copy));
    if (unused_start < unused_end && unused_end <= sizeof(copy))
        memset(copy + unused_start, 0, unused_end - unused_start);
    return plain_methods->xWrite(file, copy, len, offset);
}

void scrub_writes(sqlite3 *db)
{
    sqlite3_file *file = NULL;

    sqlite3_file_control(db, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    if (!plain_methods) {
        plain_methods = file->pMethods;
        scrubbing_methods = *plain_methods;
        scrubbing_methods.xWrite = write_scrubbed;
    }
    file->pMethods = &scrubbing_methods;
}
