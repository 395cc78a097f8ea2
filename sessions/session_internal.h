#pragma once

#include "sessions/manager.h"
#include "sessions/sandbox.h"
#include "sessions/services.h"
#include "sessions/session.h"

/* What the manager and a session's own parts need of it. Fronts use session.h. */

/* Takes over what is in `record`, if it succeeds. `on_end` runs just before the session is freed.
 */
struct session *session_new(struct services *services, const struct session_request *request,
                            const struct limits *limits, struct record *record,
                            void (*on_end)(struct session *session, void *context), void *context,
                            struct error *err);

struct services *session_services(const struct session *session);
struct roster *session_roster(const struct session *session);
struct budget *session_budget(const struct session *session);

/* Starts a shim if there is none. */
struct sandbox *session_sandbox(struct session *session, struct error *err);

/* NULL if there is none. */
struct shim *session_running_shim(const struct session *session);

/* Kills the shim and the jail. The kernels die of `why`, and may start again in new ones. */
void session_drop_sandbox(struct session *session, const char *why);
void session_forget_kernel(struct session *session, struct kernel *kernel);
