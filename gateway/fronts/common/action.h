#pragma once

#include "sessions/session/manager.h"
#include "sessions/store/audit.h"

/* What clients do to sessions through several fronts, so that it happens and is audited alike.
 * `actor` is the name of the token that asked. */

/* Creates a session and begins to start its first kernel. A failure leaves nothing behind. */
struct session *action_start_session(struct manager *manager, const struct session_request *request,
                                     struct error *err);

/* Deletes a session, running or stopped. */
bool action_delete_session(struct manager *manager, const struct record *record, const char *actor,
                           struct error *err);

void action_cancel_execution(struct store *store, struct session *session, int64_t key,
                             const char *actor);

struct file_change {
    const char *method; /* the one that /v1 has for it */
    const char *path;
    const char *to;        /* NULL unless it is a move */
    const char *workspace; /* NULL unless it is a named one */
};

/* Only records that the change was asked for. */
void action_note_file_change(struct audit_subject subject, struct file_change change);

/* Like audit_on, for a session that may have stopped. */
struct audit_subject action_subject(const struct record *record, const char *actor);
