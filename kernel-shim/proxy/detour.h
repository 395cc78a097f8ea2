#pragma once

#include "kernel-shim/proxy/dial.h"

/* As a dial, but by way of the upstream proxy. That resolves the target's name itself, so the
 * addresses that are checked here may not be the one that it uses. A result has an address only if
 * it is refused. */
struct proxy_detour;

/* Without `is_tunnel` the socket leads to that proxy itself, and takes a plain request. */
struct proxy_detour *proxy_detour_start(const struct proxy_context *context,
                                        const struct egress_target *target, bool is_tunnel,
                                        void (*done)(void *owner, const struct proxy_dial_result *),
                                        void *owner);
void proxy_detour_free(struct proxy_detour *detour);
