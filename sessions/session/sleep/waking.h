#pragma once

#include <jansson.h>

#include "protocol/base/error.h"

struct kernel;
struct session;

/* Starts the kernels of a session's manifest, and loads their variables. Meanwhile executions wait,
 * and the manifest stays: a session that ends now is asleep as before. */
struct waking;

/* Does nothing for a session with no manifest. A kernel that is already there, as after an
 * adoption, starts over. After a failure the caller must end the session. */
bool waking_begin(struct session *session, struct error *err);

bool session_is_waking(const struct session *session);

/* Whether it is waking, and its /tmp or its layer has yet to come back. */
bool session_awaits_scratch(const struct session *session);

/* The kernel is to come back empty. With NULL, all are, and nothing is told of what was lost. */
void waking_forget(struct session *session, const struct kernel *only);

/* For a session that is ending. */
void waking_cancel(struct session *session);
