#pragma once

#include "sessions/session/manager.h"

/* A session that a caller may see, running or stopped. Starts as {0}. */
struct found {
    const struct record *record;
    struct session *session; /* NULL if it has stopped, or is stopping */
    struct record stored;    /* behind `record`, unless the session holds that */
};

/* Another owner's session is an ERROR_NOT_FOUND, like one that does not exist. */
bool found_look_up(struct found *found, const struct manager *manager, const struct owner *caller,
                   const char *id, struct error *err);

/* The profile that it runs under or, if it has stopped, the one of `present` that it would resume
 * under. NULL if that has gone. */
const struct profile *found_profile(const struct found *found, const struct profiles *present);

/* NULL if the session has stopped, or is stopping. It may be anyone's. */
struct session *found_running(const struct manager *manager, const char *id);

void found_clear(struct found *found);
#define AUTO_FOUND CLEANUP(found_clear)
