#pragma once

#include "sessions/commands/public.h"
#include "sessions/session/ops.h"

/* What lies outside a running session's home and mounts: /tmp, and the system's own files. */

/* As workspace_of, but its paths lead to all that the jail shows, for as long as that runs. */
struct workspace ops_whole_workspace(const struct session *session);

/* That one, if the session runs and `path` names a place outside. Otherwise as workspace_of, so
 * that no link leads from the workspace to the system. */
struct workspace ops_workspace_for(const struct manager *manager, const struct found *found,
                                   const struct profile *profile, const char *path);

/* What the jail must be for a client to work outside the home. */
enum jail_need {
    NEED_JAIL,
    NEED_UNSEALED_JAIL, /* see sandbox_unseal */
};

bool ops_jail_meets(const struct session *session, enum jail_need need);

/* Makes it so. */
struct pending *ops_ready_jail(struct session *session, const struct owner *caller,
                               enum jail_need need, struct error *err);

/* Runs a command that the session's list does not keep. Unless it exits with 0, the operation fails
 * with the end of what it said. Cancelling kills it. */
struct pending *ops_run_errand(struct session *session, const struct owner *caller,
                               struct command_request request, struct error *err);

/* Has the jail's `mv` move what a file task cannot: from one mount to another. Both paths are
 * absolute. It replaces a file, and makes missing parents. */
struct pending *ops_move_across(struct session *session, const struct owner *caller,
                                const char *from, const char *to, struct error *err);
