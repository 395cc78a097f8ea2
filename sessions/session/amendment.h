#pragma once

#include <sys/queue.h>

#include "sessions/session/manager.h"

/* Changes to a session's limits and metadata. */

struct amendment_request {
    json_t *limits;   /* those to change; may be NULL */
    json_t *metadata; /* the keys to set, with null for those to remove; may be NULL */
    const char *actor;
};

/* One for a running session. A session's amendments are made in turn, each whole or not at all. */
struct amendment;
TAILQ_HEAD(amendments, amendment);

/* `done` runs once, never from within this call, when the change is in force and stored or has
 * failed. It may run while the session ends, so it must leave the session alone. */
struct amendment *amendment_start(struct session *session, const struct amendment_request *request,
                                  void (*done)(const struct error *err, void *context),
                                  void *context, struct error *err);

/* It goes on, but `done` will not run. */
void amendment_disown(struct amendment *amendment);

/* Fails those of a session that is ending. */
void amendments_fail(struct session *session);

/* For a session that has stopped. `profile` is NULL if it has gone from the config. */
bool amendment_store(struct manager *manager, const struct record *record,
                     const struct profile *profile, const struct amendment_request *request,
                     struct error *err);
