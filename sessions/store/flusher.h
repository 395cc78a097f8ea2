#pragma once

#include <event2/event.h>
#include <sqlite3.h>

#include "protocol/base/error.h"

/* Syncs and checkpoints a database's log on a thread, soon after each commit. It takes the place
 * of SQLite's automatic checkpoint, which would run on the loop. */
struct flusher;

struct flusher *flusher_new(struct event_base *loop, sqlite3 *db, struct error *err);
void flusher_free(struct flusher *flusher);
