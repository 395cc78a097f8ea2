#pragma once

#include "sessions/sandbox/public.h"
#include "sessions/session/events.h"
#include "sessions/session/retention.h"

/* Looks after the records of sessions that are not running: it deletes them when asked, or when
 * their retention is over. Rows go a few at a time, so the loop never stalls. */
struct archive;

/* All of it must outlive the archive. */
struct archive_plan {
    struct event_base *loop;
    const struct state_dir *state;
    struct store *store;
    struct sandbox_host *sandboxes;
    const struct session_observers *observers;
};

struct archive *archive_new(const struct archive_plan *plan, const struct retention_limits *limits,
                            struct error *err);
void archive_free(struct archive *archive);

/* A session has stopped, so there may be work to do. */
void archive_review(struct archive *archive);

/* Nothing finds the record afterwards. The workspace is the caller's to give to the cleaner. */
bool archive_delete(struct archive *archive, const struct record *record, struct error *err);

/* For a session that is not running: its own workspace goes too. `record` needs only its key and
 * its id. */
bool archive_delete_stopped(struct archive *archive, const struct record *record, const char *why,
                            struct error *err);
