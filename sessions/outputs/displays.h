#pragma once

#include "sessions/store/public.h"

/* The display ids that a session's outputs bear. Once a display has had a second message, its
 * content stands in for that of every such output as they are read, so an update is one write
 * however many there are. A caller that writes has begun a step of the store. */

struct display {
    int64_t uses;  /* outputs that show it; 0 if there is no such display */
    int64_t bytes; /* of its content; 0 until it has any */
};

bool displays_find(struct store *store, int64_t session_key, const char *name,
                   struct display *display, struct error *err);

/* `content` may be absent. */
bool displays_save(struct store *store, int64_t session_key, const char *name, int64_t uses,
                   struct bytes content, struct error *err);

/* One output that showed it has gone. Sets `*bytes` to the size of its content. */
bool displays_release(struct store *store, int64_t session_key, const char *name, int64_t *bytes,
                      struct error *err);

/* Gives a session its own copies of another's displays that an execution's outputs bear. */
bool displays_copy(struct store *store, int64_t execution_key, int64_t from_session_key,
                   int64_t to_session_key, struct error *err);
