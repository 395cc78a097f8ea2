#pragma once

#include "sessions/policy/context.h"
#include "sessions/sandbox/sandbox.h"
#include "sessions/session/manager.h"
#include "sessions/session/services.h"
#include "sessions/session/session.h"

/* What the manager and a session's own parts need of it. Fronts use session.h. */

/* Who is told just before a session is freed. */
struct session_keeper {
    void (*on_end)(struct session *session, void *context);
    void *context;
};

/* A spare: a session that is nobody's yet. Of `record` it needs the id, and the owner and name of a
 * named workspace. If it ends as a spare, the workspace of that id goes with it. */
struct session *session_new(struct services *services, const struct session_request *request,
                            const struct limits *limits, const struct record *record,
                            struct session_keeper keeper, struct error *err);

/* Gives a spare to the request's owner, and takes over what is in `record`, which is stored.
 * `limits` may differ from the spare's only in time. */
void session_open(struct session *session, const struct session_request *request,
                  const struct limits *limits, struct record *record, struct session_keeper keeper);

/* `done` may be NULL; otherwise it always runs, from the loop. */
void session_set_paused(struct session *session, bool paused, void (*done)(void *context),
                        void *context);

/* Resumes it if it is paused: a kernel can neither start nor stop otherwise. */
void session_wake(struct session *session);

/* Stores what the next gateway would need to adopt it. Call it whenever that has changed. */
void session_note(struct session *session);

/* Notes a seed that nothing stored names, for the next gateway to end; "" once it has a use. */
void session_note_loose_seed(struct session *session, struct uuid name);

/* For whoever will retain it. */
struct owner *session_share_owner(const struct session *session);

/* Whether it is built, and has not ended. */
bool session_has_jail(const struct session *session);

/* An adopted session's may differ from what its profile now says. */
const struct jail_plan *session_jail(const struct session *session);

/* How many jails its own nests in. */
int session_fork_depth(const struct session *session);

struct checkpoints *session_checkpoints(const struct session *session);
const struct part_context *session_context(const struct session *session);
struct services *session_services(const struct session *session);
struct limiter *session_limiter(const struct session *session);

/* Starts a shim if there is none. */
struct sandbox *session_sandbox(struct session *session, struct error *err);

/* NULL if there is none. */
struct shim *session_running_shim(const struct session *session);

/* Kills the shim and the jail. The kernels die of `why`, and may start again in new ones. */
void session_drop_sandbox(struct session *session, const char *why);

/* For adoption. The first runs a session whatever the caps, and takes over what is in `record`. */
struct session *manager_inherit_session(struct manager *manager,
                                        const struct session_request *request,
                                        const struct limits *limits, struct record *record,
                                        struct error *err);
struct services *manager_services(struct manager *manager);
