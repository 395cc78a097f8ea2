#pragma once

#include "gateway/cluster/forward.h"

/* Checks the caller, and sends the request where the placement of its route says. The route must
 * have one: see router_placement. */
void dispatch_by_route(const struct forward *forward);
