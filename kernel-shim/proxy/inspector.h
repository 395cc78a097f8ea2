#pragma once

#include "kernel-shim/proxy/context.h"

/* Stands between a connection and an origin whose traffic must be read: that of a secret's host, or
 * plain requests to an upstream proxy. The connection relays to it as it would to the origin. It
 * ends the client's TLS, if a tunnel begins with that, and then has its own with the origin. */
struct proxy_inspector;

struct proxy_inspector_plan {
    struct egress_target target;
    bool is_loopback;
    bool is_to_proxy; /* and not through a tunnel of it */

    /* Something for the audit log. It may not free the inspector. */
    void (*report)(void *owner, enum egress_verdict verdict, const char *reason);
    void *owner;
};

/* Takes the origin's socket from `*fd`, and leaves there one to use in its place. */
struct proxy_inspector *proxy_inspector_new(const struct proxy_context *context,
                                            const struct proxy_inspector_plan *plan, int *fd,
                                            struct error *err);

/* The origin gets no more bytes. Accepts NULL. */
void proxy_inspector_free(struct proxy_inspector *inspector);
