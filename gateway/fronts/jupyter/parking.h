#pragma once

#include "gateway/fronts/jupyter/registry.h"

/* Keeps the sockets of a kernel whose session has gone to sleep. Their clients notice nothing, and
 * the first message from one wakes the session. */

/* Takes over the clients of a kernel that is about to go. */
void parking_keep(struct served *served);

/* The clients that were kept under a name, or NULL. */
struct ws_clients *parking_take(struct registry *registry, const char *id);

/* Closes those that were kept for a session, or with NULL for any. */
void parking_clear(struct registry *registry, const char *session_id);

/* Has clients connect again: all of a session's, whether it runs or sleeps, or with NULL those of
 * every sleeping one. */
void parking_send_away(struct registry *registry, const char *session_id);
