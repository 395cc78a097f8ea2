#pragma once

#include "gateway/fronts/common/previews.h"
#include "gateway/server/router.h"

/* Serves the host names of sessions' ports. A request for one never reaches another route, so a
 * jail's pages share no origin with the gateway's. */
struct preview_front;

/* Free it after the server. */
struct preview_front *preview_front_new(struct previews *previews, struct router *router);
void preview_front_free(struct preview_front *front);
