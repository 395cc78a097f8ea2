#pragma once

#include "protocol/base/error.h"

/* Removes what sessions leave behind, off the loop. */
struct janitor;
struct services;

struct janitor *janitor_new(struct services *services, struct error *err);

/* Clears after an earlier gateway, once its sessions have been adopted or stopped. */
void janitor_sweep(struct janitor *janitor);

/* Waits for the work in hand. */
void janitor_free(struct janitor *janitor);

/* Takes over `init_pidfd`, which may be -1, and waits for that jail to empty. Then it removes the
 * session's cgroups and, if `with_workspace`, its own workspace. */
void janitor_clear_session(struct janitor *janitor, const char *id, int init_pidfd,
                           bool with_workspace);

/* Removes only the workspace, at once. */
void janitor_clear_workspace(struct janitor *janitor, const char *id);

/* Whether it has yet to finish with that session, which cannot run again until then. */
bool janitor_is_clearing(const struct janitor *janitor, const char *id);
