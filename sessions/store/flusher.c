/* In SQLite before 3.51.3, a commit that starts the log over while another connection is beginning
 * a checkpoint can corrupt the database ("The WAL-Reset Bug", sqlite.org/wal.html). Here the two
 * cannot meet. Whenever the thread works, a third connection, the guard, holds a read transaction,
 * and SQLite's own locks then rule out one or the other: a reader of the log keeps it from starting
 * over, and a reader of the database alone keeps a checkpoint from copying anything. */

#include "sessions/store/flusher.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/worker.h"
#include "sessions/store/scrub.h"

enum {
    DELAY_MS = 500,
    EMPTYING_INTERVAL_MS = 2000, /* for any cause but length */
    LONG_LOG_PAGES = 8192,

    /* Before the log is emptied, the thread goes round again until little is left for the loop. */
    FEW_PAGES = 256,
    MAX_EXTRA_ROUNDS = 4,
};

struct flusher {
    sqlite3 *db;
    sqlite3 *guard_db;
    sqlite3 *thread_db;
    struct workers *thread;
    struct timer *timer;

    int log_pages;
    int flushed_pages; /* what the log held when the thread last began */
    int extra_rounds;
    bool wants_emptying;
    int64_t emptied_ms;

    bool is_running;
    bool is_failing;
    int status; /* the thread's */
};

static void release_guard(struct flusher *flusher)
{
    if (!sqlite3_get_autocommit(flusher->guard_db))
        sqlite3_exec(flusher->guard_db, "ROLLBACK", NULL, NULL, NULL);
}

/* A checkpoint copies nothing newer than what the guard sees, so this comes before each. */
static int renew_guard(struct flusher *flusher)
{
    release_guard(flusher);
    return sqlite3_exec(flusher->guard_db, "BEGIN; PRAGMA user_version", NULL, NULL, NULL);
}

static int sync_file(sqlite3 *db, int which)
{
    sqlite3_file *file = NULL;
    int status = sqlite3_file_control(db, "main", which, (void *)&file);

    return status == SQLITE_OK ? file->pMethods->xSync(file, SQLITE_SYNC_NORMAL) : status;
}

/* A checkpoint syncs the log only if no reader holds it back, as a backup does, and the database
 * only if nothing was committed meanwhile. */
static void flush(void *context)
{
    struct flusher *flusher = context;
    sqlite3 *db = flusher->thread_db;

    /* A connection opens the log only once it has read something. */
    int status = sqlite3_exec(db, "PRAGMA user_version", NULL, NULL, NULL);

    if (status == SQLITE_OK)
        status = sync_file(db, SQLITE_FCNTL_JOURNAL_POINTER);
    if (status == SQLITE_OK)
        status = sqlite3_wal_checkpoint_v2(db, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
    flusher->status = status == SQLITE_OK ? sync_file(db, SQLITE_FCNTL_FILE_POINTER) : status;
}

static int empty_log(struct flusher *flusher)
{
    release_guard(flusher);

    int status =
        sqlite3_wal_checkpoint_v2(flusher->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);

    flusher->extra_rounds = 0;
    flusher->emptied_ms = clock_now_ms();
    if (status != SQLITE_OK)
        return status;
    flusher->log_pages = flusher->flushed_pages = 0;
    flusher->wants_emptying = false;

    /* Pages in memory have not been scrubbed, and would bring deleted text back to the log. */
    sqlite3_db_release_memory(flusher->db);
    return renew_guard(flusher);
}

static void conclude(struct flusher *flusher, int status)
{
    bool has_failed = status != SQLITE_OK && status != SQLITE_BUSY;

    if (has_failed && !flusher->is_failing)
        log_warning(NULL, "sync the store: %s", sqlite3_errstr(status));
    flusher->is_failing = has_failed;
    if (status != SQLITE_OK || flusher->wants_emptying ||
        flusher->log_pages != flusher->flushed_pages)
        timer_start(flusher->timer, DELAY_MS);
}

static bool is_time_to_empty(const struct flusher *flusher)
{
    return flusher->log_pages > LONG_LOG_PAGES ||
           (flusher->wants_emptying &&
            clock_now_ms() - flusher->emptied_ms >= EMPTYING_INTERVAL_MS);
}

static void on_flushed(void *context)
{
    struct flusher *flusher = context;

    flusher->is_running = false;
    if (flusher->status != SQLITE_OK || !is_time_to_empty(flusher))
        conclude(flusher, flusher->status);
    else if (flusher->log_pages - flusher->flushed_pages > FEW_PAGES &&
             flusher->extra_rounds++ < MAX_EXTRA_ROUNDS)
        timer_start(flusher->timer, 0);
    else
        conclude(flusher, empty_log(flusher));
}

static void on_timer(void *context)
{
    struct flusher *flusher = context;
    int status = renew_guard(flusher);

    if (status != SQLITE_OK) {
        conclude(flusher, status);
        return;
    }
    flusher->is_running = true;
    flusher->flushed_pages = flusher->log_pages;
    workers_run(flusher->thread, flush, on_flushed, flusher);
}

static void schedule(struct flusher *flusher)
{
    if (!flusher->is_running && !timer_is_running(flusher->timer))
        timer_start(flusher->timer, DELAY_MS);
}

void flusher_empty_log(struct flusher *flusher)
{
    flusher->wants_emptying = true;
    schedule(flusher);
}

static int on_commit(void *context, sqlite3 *db, const char *name, int log_pages)
{
    struct flusher *flusher = context;
    bool has_become_long = flusher->log_pages <= LONG_LOG_PAGES && log_pages > LONG_LOG_PAGES;

    flusher->log_pages = log_pages;
    if (has_become_long && !flusher->is_running)
        timer_start(flusher->timer, 0);
    schedule(flusher);
    return SQLITE_OK;
}

static void on_change(void *context, int change, const char *name, const char *table,
                      sqlite3_int64 row)
{
    if (change == SQLITE_DELETE)
        flusher_empty_log(context);
}

static bool connect_beside(sqlite3 *db, sqlite3 **other, struct error *err)
{
    int status = sqlite3_open_v2(sqlite3_db_filename(db, "main"), other,
                                 SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);

    if (status != SQLITE_OK)
        return error_set(err, ERROR_FAILED, "the store: %s", sqlite3_errstr(status));
    scrub_writes(*other);
    return true;
}

struct flusher *flusher_new(struct event_base *loop, sqlite3 *db, struct error *err)
{
    struct flusher *flusher = alloc_zeroed(sizeof(*flusher));

    flusher->db = db;
    if (connect_beside(db, &flusher->guard_db, err) && connect_beside(db, &flusher->thread_db, err))
        flusher->thread = workers_new(loop, 1, err);
    if (!flusher->thread) {
        flusher_free(flusher);
        return NULL;
    }
    flusher->timer = timer_new(loop, on_timer, flusher);
    sqlite3_wal_hook(db, on_commit, flusher);
    sqlite3_update_hook(db, on_change, flusher);

    /* A gateway that was killed may have left deleted rows in it. */
    flusher->wants_emptying = true;
    conclude(flusher, empty_log(flusher));
    return flusher;
}

void flusher_free(struct flusher *flusher)
{
    if (!flusher)
        return;
    sqlite3_wal_hook(flusher->db, NULL, NULL);
    sqlite3_update_hook(flusher->db, NULL, NULL);
    workers_free(flusher->thread);
    timer_free(flusher->timer);
    sqlite3_close(flusher->thread_db);
    sqlite3_close(flusher->guard_db);
    free(flusher);
}
