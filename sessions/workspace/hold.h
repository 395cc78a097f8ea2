#pragma once

#include "sessions/workspace/workspace.h"

/* Keeps a workspace and its session's views for one rollback or filling, so that nobody meets them
 * half done. Meanwhile its file operations wait, and no session starts on it. */
struct hold;

struct hold *hold_new(struct workspaces *host, const char *directory);

/* Lets the operations go on. Accepts NULL. */
void hold_free(struct hold *hold);

/* Says that the work cannot go on for now. From then on, operations fail and do not wait.
 * If the gateway stops first, `give_up` runs, and must free the hold. */
void hold_stall(struct hold *hold, const struct error *why, void (*give_up)(void *context),
                void *context);

/* Whether every hold has ended or stalled. */
bool holds_are_over(const struct workspaces *host);

/* An ERROR_CONFLICT if the workspace is held. */
bool hold_check(const struct workspaces *host, const char *directory, struct error *err);

/* The same, for the workspace of a session that is about to run. */
bool hold_check_record(const struct workspaces *host, const struct record *record,
                       struct error *err);

/* Whether a file operation in that workspace has yet to end. */
bool hold_has_jobs(const struct workspaces *host, const char *directory);
