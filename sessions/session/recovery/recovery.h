#pragma once

#include "protocol/ipc/control.h"
#include "sessions/session/recovery/live.h"

/* Makes a new session into the one that an earlier gateway ran. It is *inherited* from
 * session_recovery_prepare until its shim has replayed what it kept and has reported how things
 * stand. No client is served meanwhile. */
struct session;

/* For session_new. */
void session_recovery_prepare(struct session *session, const struct live *live);

/* Once the session is open. If this fails, the session ends. */
void session_recovery_begin(struct session *session, const struct live *live);

/* Takes an event that the kernels and the commands have seen. */
void session_recovery_take_event(struct session *session, const struct frame *event);

/* The sandbox has gone without a report. Ends the session. */
void session_recovery_give_up(struct session *session, const char *why);
