#pragma once

#include <event2/event.h>

#include "protocol/egress/control.h"

/* Turns names into addresses: from /etc/hosts, or else from DNS with c-ares. It sends no query but
 * for a name that it was given, exactly as it was given. It lives as long as the process. */
struct proxy_resolver;
struct proxy_lookup;

enum {
    PROXY_MAX_ADDRESSES = 64
};

struct proxy_addresses {
    struct egress_address items[PROXY_MAX_ADDRESSES];
    size_t count;
};

/* Reads /etc/hosts and /etc/resolv.conf, whose servers give way to any in `nameservers`. It needs
 * no file afterwards. */
struct proxy_resolver *proxy_resolver_new(struct event_base *base,
                                          const struct egress_nameservers *nameservers,
                                          struct error *err);

/* `done` runs once, from the loop, and the look-up is gone by then. `failure` says why there is no
 * address, and is NULL if there is one. Its `errnum` is ETIMEDOUT if no server answered. */
struct proxy_lookup *proxy_lookup_start(struct proxy_resolver *resolver, const char *name,
                                        void (*done)(void *owner, const struct proxy_addresses *,
                                                     const struct error *failure),
                                        void *owner);

/* Accepts NULL. */
void proxy_lookup_cancel(struct proxy_lookup *lookup);
