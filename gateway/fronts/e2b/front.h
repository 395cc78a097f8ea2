#pragma once

#include <sys/queue.h>

#include "gateway/server/router.h"
#include "protocol/base/id_index.h"
#include "protocol/base/timer.h"
#include "sessions/session/public.h"

/* The protocols that E2B's SDKs speak; see docs/e2b.md. A sandbox is a session with a lease. This
 * is the `front` of each call. */

struct e2b_options {
    const struct access_options *access;
    const struct profiles *profiles;
    const char *default_kernel; /* may be NULL */
    double keepalive_s;         /* the longest silence within an answer */
    const struct previews *previews;
};

struct e2b {
    struct event_base *loop;
    struct manager *manager;
    struct store *store;
    const struct router *router;
    struct e2b_options options;
    int64_t keepalive_ms;
    TAILQ_HEAD(leases, lease) leases; /* oldest first */
    struct id_index leases_by_id;
    LIST_HEAD(, template_build) builds; /* newest first */
    struct session_observer observer;
    struct timer *sampling; /* of the running ones' metrics */
};

/* Adds its routes. Everything that is pointed to must outlive it. */
struct e2b *e2b_front_new(struct event_base *loop, struct manager *manager,
                          struct e2b_options options, struct router *router);
void e2b_front_free(struct e2b *e2b);
