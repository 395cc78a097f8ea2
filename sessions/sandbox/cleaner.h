#pragma once

#include "protocol/base/error.h"

/* Removes what sessions leave behind, off the loop. */
struct cleaner;
struct services;

struct cleaner *cleaner_new(struct services *services, struct error *err);

/* Clears after an earlier gateway, once its sessions have been adopted or stopped. */
void cleaner_sweep(struct cleaner *cleaner);

/* Waits for the work in hand. */
void cleaner_free(struct cleaner *cleaner);

/* Takes over `init_pidfd`, which may be -1, and waits for that jail to empty. Then it removes the
 * session's cgroups and, if `with_workspace`, its own workspace. */
void cleaner_clear_session(struct cleaner *cleaner, const char *id, int init_pidfd,
                           bool with_workspace);

/* Removes only the workspace, at once. */
void cleaner_clear_workspace(struct cleaner *cleaner, const char *id);

/* Whether it has yet to finish with that session, which cannot run again until then. */
bool cleaner_is_clearing(const struct cleaner *cleaner, const char *id);
