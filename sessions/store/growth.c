#include "sessions/store/growth.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "protocol/base/alloc.h"
#include "protocol/base/bytes.h"
#include "protocol/base/clock.h"
#include "sessions/store/scrub.h"

enum {
    SLACK_PAGES = MIB / SCRUB_PAGE_BYTES,
    REVIEW_EVERY_MS = 100,
};

static int take_number(void *context, int count, char **values, char **names)
{
    *(int64_t *)context = strtoll(values[0], NULL, 10);
    return SQLITE_OK;
}

/* How large the database may become before the disk is down to its reserve. A page is written
 * twice, and takes room in the log until that is emptied. */
static int64_t pages_that_fit(const char *path, int64_t reserve_bytes)
{
    struct statvfs disk;
    struct stat file;

    if (statvfs(path, &disk) < 0 || disk.f_blocks == 0 || stat(path, &file) < 0)
        return SCRUB_MAX_PAGES;

    int64_t spare_bytes = (int64_t)(disk.f_bavail * disk.f_frsize) - reserve_bytes;
    return (file.st_size + spare_bytes / 2) / SCRUB_PAGE_BYTES;
}

void growth_review(struct growth *growth, sqlite3 *db)
{
    int64_t fitting_pages = pages_that_fit(sqlite3_db_filename(db, "main"), growth->reserve_bytes);
    int64_t pages = 0;

    if (sqlite3_exec(db, "PRAGMA page_count", take_number, &pages, NULL) != SQLITE_OK)
        return;
    if (!growth->is_at_reserve || pages < growth->base_pages)
        growth->base_pages = pages;
    growth->is_at_reserve = pages + SLACK_PAGES > fitting_pages;

    int64_t max_pages = MIN(MAX(fitting_pages, growth->base_pages + SLACK_PAGES), SCRUB_MAX_PAGES);
    AUTO_FREE char *pragma = alloc_format("PRAGMA max_page_count = %" PRId64, max_pages);

    sqlite3_exec(db, pragma, NULL, NULL, NULL);
    growth->room_bytes = (max_pages - pages) * SCRUB_PAGE_BYTES;
    growth->reviewed_ms = clock_now_ms();
}

bool growth_needs_review(const struct growth *growth)
{
    return clock_now_ms() - growth->reviewed_ms >= REVIEW_EVERY_MS;
}
