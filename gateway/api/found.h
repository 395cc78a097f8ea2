#pragma once

#include "sessions/manager.h"

/* A session that a caller may see, running or stopped. Starts as {0}. */
struct found {
    const struct record *record;
    struct session *session; /* NULL if it has stopped, or is stopping */
    struct record stored;    /* behind `record`, unless the session holds that */
};

/* Another owner's session is an ERROR_NOT_FOUND, like one that does not exist. */
bool found_look_up(struct found *found, const struct manager *manager, const struct owner *caller,
                   const char *id, struct error *err);

/* NULL if the session has stopped, or is stopping. It may be anyone's. */
struct session *found_running(const struct manager *manager, const char *id);

void found_clear(struct found *found);
#define AUTO_FOUND CLEANUP(found_clear)
