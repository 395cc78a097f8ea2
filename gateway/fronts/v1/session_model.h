#pragma once

#include "gateway/fronts/v1/front.h"

/* `session` is NULL for one that has stopped. */
json_t *v1_session_model(const struct record *record, const struct session *session);

/* The model's "state", for a session that is running. */
const char *v1_session_state(const struct session *session);

/* The sessions that a list's caller may see, and that its ?state= asks for. */
bool v1_read_session_filter(const struct call *call, struct record_filter *filter,
                            struct error *err);

/* The keys of a body that describe a new session. */
#define V1_SESSION_KEYS                                                                            \
    "kernel", "profile", "limits", "env", "metadata", "workspace", "network", "packages", "image", \
        "secrets"

/* Creates a session as a call's body describes it, and begins to start its first kernel. Or it
 * fails, and `*building` is as for ops_provide. */
struct session *v1_create_session(const struct call *call, const struct idempotency *idempotency,
                                  struct pending **building, struct error *err);

/* The same, for a body that names a "snapshot". */
struct pending *v1_create_from_snapshot(const struct call *call,
                                        const struct idempotency *idempotency,
                                        struct pending **building, struct error *err);
