#include "sessions/session/archive.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/sandbox/public.h"
#include "sessions/session/erasure.h"

enum {
    STEP_MS = 2,
    CLEANER_POLL_MS = 200,
    ROOM_POLL_MS = 500,
    LONGEST_PAUSE_MS = 60 * 1000
};

struct archive {
    struct archive_plan plan;
    struct retention *retention;
    int64_t retention_ms;
    struct timer *timer;
    bool is_due;
    bool awaits_cleaner;
};

void archive_review(struct archive *archive)
{
    if (!archive->is_due)
        timer_start(archive->timer, CLEANER_POLL_MS);
    archive->is_due = true;
}

bool archive_delete(struct archive *archive, const struct record *record, struct error *err)
{
    struct store *store = archive->plan.store;
    struct sql mark = SQL("UPDATE sessions SET deleted = 1, idempotency_key = NULL WHERE key = ?",
                          SQL_INT(record->key));

    archive_review(archive);
    if (!store_write(store, mark, err)) {
        if (err->errnum != ENOSPC)
            return false;
        store_make_room(store);
        if (!store_write(store, mark, err))
            return false;
    }
    session_observers_tell(archive->plan.observers, record->id.text, SESSION_EVENT_DELETED);
    return true;
}

bool archive_delete_stopped(struct archive *archive, const struct record *record, const char *why,
                            struct error *err)
{
    struct sandbox_host *sandboxes = archive->plan.sandboxes;

    if (!archive_delete(archive, record, err))
        return false;
    log_info(record->id.text, "deleting: %s", why);
    lineages_delete_stopped(&sandboxes->lineages, sandboxes->cleaner, record->id.text);
    return true;
}

/* Each step sets `*worked` if it found something to do. */

static bool expire_one(struct archive *archive, bool *worked, struct error *err)
{
    struct record record = {0};
    const char *why;

    if (!retention_choose(archive->retention, &record, &why, err) ||
        (why && !archive_delete_stopped(archive, &record, why, err)))
        return false;
    *worked = why != NULL;
    return true;
}

/* The session's own row goes last, and only once its workspace has: should the gateway end first,
 * that row tells the next one to finish the job. */
static bool delete_rows_of(struct store *store, int64_t session, bool *worked, struct error *err)
{
    const struct sql steps[] = {
        SQL("DELETE FROM command_output WHERE rowid IN "
            "(SELECT rowid FROM command_output WHERE session = ? LIMIT 64)",
            SQL_INT(session)),
        SQL("DELETE FROM sessions WHERE key = ?", SQL_INT(session)),
    };

    if (!erasure_delete_some(store, session, worked, err))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(steps) && !*worked; i++) {
        if (!store_write(store, steps[i], err))
            return false;
        *worked = store_changed_rows(store) > 0;
    }
    return true;
}

static bool delete_some_rows(struct archive *archive, bool *worked, struct error *err)
{
    struct store *store = archive->plan.store;
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT key, id FROM sessions WHERE deleted AND stopped IS NOT NULL"));

    while (rows_next(&rows)) {
        int64_t session = rows_int(&rows, 0);

        archive->awaits_cleaner =
            cleaner_is_clearing(archive->plan.sandboxes->cleaner, rows_text(&rows, 1));
        if (!archive->awaits_cleaner) {
            rows_close(&rows);
            return delete_rows_of(store, session, worked, err);
        }
    }
    return rows_check(&rows, err);
}

static void tidy(void *context)
{
    struct archive *archive = context;
    int64_t pause_ms = MIN(LONGEST_PAUSE_MS, MAX(archive->retention_ms / 2, CLEANER_POLL_MS));
    bool worked = false;
    struct error err;

    archive->is_due = archive->awaits_cleaner = false;
    if (delete_some_rows(archive, &worked, &err) &&
        (worked || expire_one(archive, &worked, &err))) {
        if (worked || archive->awaits_cleaner)
            pause_ms = worked ? STEP_MS : CLEANER_POLL_MS;
    } else if (err.errnum == ENOSPC) {
        /* A delete passes through the store's log, which gives its room back in a moment. */
        store_make_room(archive->plan.store);
        pause_ms = ROOM_POLL_MS;
    } else {
        log_warning(NULL, "delete old sessions: %s", err.message);
    }
    timer_start(archive->timer, pause_ms);
}

static void on_news(void *context)
{
    archive_review(context);
}

struct archive *archive_new(const struct archive_plan *plan, const struct retention_limits *limits,
                            struct error *err)
{
    struct archive *archive = alloc_zeroed(sizeof(*archive));
    archive->plan = *plan;
    archive->retention_ms = (int64_t)(limits->age_s * 1000);
    archive->timer = timer_new(plan->loop, tidy, archive);
    timer_start(archive->timer, STEP_MS);
    archive->retention =
        retention_new(plan->loop, plan->state, plan->store, limits, on_news, archive, err);
    if (archive->retention)
        return archive;
    archive_free(archive);
    return NULL;
}

void archive_free(struct archive *archive)
{
    if (!archive)
        return;
    retention_free(archive->retention);
    timer_free(archive->timer);
    free(archive);
}
