#pragma once

#include "protocol/ipc/control.h"
#include "sessions/session/recovery/adoption.h"
#include "sessions/session/recovery/stored.h"

/* Makes a new session into the one that an earlier gateway ran, whatever the caps:
 * 1. session_recovery_begin builds it from what was stored, and reaches its shim.
 * 2. The shim replays what it kept, and reports how things stand. No client is served meanwhile.
 * 3. The report's end settles it: the session leaves SESSION_RECOVERING. */

/* NULL if it cannot be built. If a later step fails, the session is ending. */
struct session *session_recovery_begin(struct manager *manager,
                                       const struct adoption_options *options, const char *id,
                                       const struct stored_session *stored, struct error *err);

/* Takes an event that the kernels and the commands have seen. */
void session_recovery_take_event(struct session *session, const struct frame *event);

/* The sandbox has gone without a report. Ends the session. */
void session_recovery_give_up(struct session *session, const char *why);
