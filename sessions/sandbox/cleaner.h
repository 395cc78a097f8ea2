#pragma once

#include "sessions/sandbox/limits/host_limits.h"
#include "sessions/sandbox/lineage.h"
#include "sessions/store/public.h"

/* Removes what sessions leave behind, off the loop. */
struct cleaner;

/* They must outlive the cleaner. */
struct cleaner_plan {
    const struct state_dir *state;
    struct store *store;
    struct host_limits *host_limits;
    const struct lineages *lineages;
};

struct cleaner *cleaner_new(struct event_base *loop, const struct cleaner_plan *plan,
                            struct error *err);

/* Clears after an earlier gateway, once its sessions have been adopted or stopped. */
void cleaner_sweep(struct cleaner *cleaner);

/* Waits for the work in hand. */
void cleaner_free(struct cleaner *cleaner);

/* Takes over `init_pidfd`, which may be -1, and waits for that jail to empty. Then it removes the
 * session's cgroups and, if `with_workspace`, its own workspace and its views. */
void cleaner_clear_session(struct cleaner *cleaner, const char *id, int init_pidfd,
                           bool with_workspace);

/* Removes only those, at once. */
void cleaner_clear_workspace(struct cleaner *cleaner, const char *id);

/* Whether it has yet to finish with that session, which cannot run again until then. */
bool cleaner_is_clearing(const struct cleaner *cleaner, const char *id);
