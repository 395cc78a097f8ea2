#include "sessions/store/flusher.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/worker.h"

enum {
    DELAY_MS = 500,
    /* The log starts over only if no commit falls within a checkpoint. Under constant writing
     * that may never happen, so past this many pages the loop copies the last few itself. */
    LONG_LOG_PAGES = 16384,
};

struct flusher {
    sqlite3 *db;
    sqlite3 *thread_db;
    struct workers *thread;
    struct timer *timer;
    int log_pages;
    bool running;
    bool dirty;
    bool is_failing;
    int status;
};

static int checkpoint(sqlite3 *db)
{
    return sqlite3_wal_checkpoint_v2(db, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
}

static void flush(void *context)
{
    struct flusher *flusher = context;

    /* A connection opens the log only once it has read something. */
    flusher->status = sqlite3_exec(flusher->thread_db, "PRAGMA user_version", NULL, NULL, NULL);

    /* The second pass takes what was committed during the first, and is short. */
    for (int pass = 0; pass < 2 && flusher->status == SQLITE_OK; pass++)
        flusher->status = checkpoint(flusher->thread_db);
}

static void on_flushed(void *context)
{
    struct flusher *flusher = context;
    bool has_failed = flusher->status != SQLITE_OK && flusher->status != SQLITE_BUSY;

    flusher->running = false;
    if (has_failed && !flusher->is_failing)
        log_warning(NULL, "sync the store: %s", sqlite3_errstr(flusher->status));
    if (!has_failed && flusher->dirty && flusher->log_pages > LONG_LOG_PAGES)
        checkpoint(flusher->db);
    flusher->is_failing = has_failed;
    flusher->dirty |= has_failed;
    if (flusher->dirty)
        timer_start(flusher->timer, DELAY_MS);
}

static void on_timer(void *context)
{
    struct flusher *flusher = context;

    flusher->running = true;
    flusher->dirty = false;
    workers_run(flusher->thread, flush, on_flushed, flusher);
}

static int on_commit(void *context, sqlite3 *db, const char *name, int log_pages)
{
    struct flusher *flusher = context;

    if (!flusher->dirty && !flusher->running)
        timer_start(flusher->timer, DELAY_MS);
    flusher->dirty = true;
    flusher->log_pages = log_pages;
    return SQLITE_OK;
}

struct flusher *flusher_new(struct event_base *loop, sqlite3 *db, struct error *err)
{
    struct flusher *flusher = alloc_zeroed(sizeof(*flusher));
    int status = sqlite3_open_v2(sqlite3_db_filename(db, "main"), &flusher->thread_db,
                                 SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);

    flusher->db = db;
    if (status != SQLITE_OK)
        error_set(err, ERROR_FAILED, "the store: %s", sqlite3_errstr(status));
    else
        flusher->thread = workers_new(loop, 1, err);
    if (!flusher->thread) {
        flusher_free(flusher);
        return NULL;
    }
    flusher->timer = timer_new(loop, on_timer, flusher);
    sqlite3_wal_hook(db, on_commit, flusher);
    return flusher;
}

void flusher_free(struct flusher *flusher)
{
    if (!flusher)
        return;
    sqlite3_wal_hook(flusher->db, NULL, NULL);
    workers_free(flusher->thread);
    timer_free(flusher->timer);
    sqlite3_close(flusher->thread_db);
    free(flusher);
}
