#pragma once

#include "gateway/fronts/v1/front.h"

/* POST /v1/sessions. If the session's environment must first be built, a client that prefers events
 * gets the build's progress, and then the session, as a stream. */
bool v1_create(const struct call *call, struct error *err);
