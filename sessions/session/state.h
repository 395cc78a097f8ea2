#pragma once

struct session;

enum session_state {
    SESSION_SPARE,      /* it is built, but has no owner, no runner and no stored record */
    SESSION_RECOVERING, /* an earlier gateway ran it, and its shim has yet to report */
    SESSION_RUNNING,
    SESSION_PAUSED,
    SESSION_ENDING, /* its kernels have been told to stop */
    SESSION_GONE,   /* it is being freed */
};

/* Makes one of the transitions that state.c lists, and tells the manager's observers. */
void session_enter(struct session *session, enum session_state state);
