#pragma once

#include <stdbool.h>
#include <sys/queue.h>

struct manager;
struct session;

/* Saves a session's variables, and then ends it. Meanwhile it is still running, but takes no code.
 * waking.h is the way back. */
struct sleep;

TAILQ_HEAD(sleeps, sleep);

/* What happens if it cannot be saved. A later cause overrides an earlier one. */
enum sleep_cause {
    SLEEP_IDLE,   /* it runs on, and room.h knows of it. Any use calls the sleep off too. */
    SLEEP_ASKED,  /* it runs on if the disk is full, and otherwise ends with what could be saved */
    SLEEP_FORCED, /* it ends with what could be saved within save_timeout_s of now */
};

/* Unless it is idle, waiting executions are aborted and running ones interrupted. Whoever awaits
 * the session's end hears if it runs on. */
void session_sleep(struct session *session, enum sleep_cause cause, const char *why);

/* As SLEEP_ASKED, but it saves only what session/scratch.h carries, and no kernel. */
void session_sleep_without_variables(struct session *session, const char *why);

bool session_is_saving(const struct session *session);

/* Whether a sleep would lose neither a kernel's variables, nor a running cell or command. */
bool session_would_sleep_whole(const struct session *session);

/* A client wants the session: calls off a sleep for idleness, if one is under way. */
void session_stay_awake(struct session *session);

/* For a session that is ending. */
void sleep_cancel(struct session *session);
