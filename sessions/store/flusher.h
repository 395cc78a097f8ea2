#pragma once

#include <event2/event.h>
#include <sqlite3.h>

#include "protocol/base/error.h"

/* Syncs a database's log and copies it into the database, on a thread, soon after each commit. It
 * takes the place of SQLite's automatic checkpoint, which would run on the loop.
 *
 * It also decides when the log is emptied: when it is long, and within seconds of a row being
 * deleted, since the log still holds that row. Only that step makes the loop wait for the disk, and
 * then only for what was committed while the thread last worked. */
struct flusher;

/* Takes over the database's WAL and update hooks. */
struct flusher *flusher_new(struct event_base *loop, sqlite3 *db, struct error *err);
void flusher_free(struct flusher *flusher);

/* Has the log emptied within seconds, which gives its space back. */
void flusher_empty_log(struct flusher *flusher);
