#pragma once

#include "gateway/fronts/common/previews.h"

/* Carries one request to a server in a jail, and its answer back: a body of any length, or a
 * WebSocket's bytes, each way no faster than they are taken. It frees itself.
 *
 * Returns as a route's handler does. Call preview_problem_use first. */
bool preview_exchange_start(struct previews *previews, struct http_request *request,
                            const struct preview_visit *visit, struct error *err);

/* Cuts those of the session's that a link admitted. */
void preview_exchanges_revoke(struct previews *previews, const char *session_id);
