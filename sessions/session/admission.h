#pragma once

#include "sessions/session/manager.h"

/* Sets `limits` to the request's, and says whether one more session of that size may start. The
 * owner's caps fail with ERROR_OVER_QUOTA, and the overall ones with ERROR_UNAVAILABLE. */
bool admission_check(const struct manager *manager, const struct session_request *request,
                     struct limits *limits, struct error *err);

/* Whether the owner or the gateway is over a cap, once the sessions of sleep/room.h count too. */
bool admission_is_exceeded(const struct manager *manager, const struct owner *owner);

/* Whether the caps on memory leave room for a running session to have that limit. */
bool admission_check_growth(const struct session *session, int64_t memory_mb, struct error *err);

/* Accepts NULL. */
bool admission_check_metadata(const json_t *metadata, struct error *err);
