#pragma once

#include "gateway/cluster/forward.h"

#define DISPATCH_SANDBOX_HEADER "E2b-Sandbox-Id"

/* Sends the request where its id says, or else checks the caller and sends it where the placement
 * of its route says. It must have one or the other: see router_placement. It suits forward.h's
 * waits, and may be called again after one. */
void dispatch_place(const struct forward *forward, const void *unused);
