#pragma once

#include <event2/event.h>

#include "protocol/egress/control.h"

/* One run of cellblock-proxy, as the gateway sees it. See protocol/egress/control.h. */
struct proxy;

/* Each may free the proxy. */
struct proxy_handlers {
    void (*on_event)(const struct egress_event *event, void *context);

    /* It has exited or broken the protocol. Free it. */
    void (*on_end)(void *context);
};

/* Borrows `listener` and `start`, which is an egress_start_packet. */
struct proxy *proxy_start(struct event_base *loop, int listener, const json_t *start,
                          const struct proxy_handlers *handlers, void *context, struct error *err);

/* Kills the process, which cuts its connections. */
void proxy_free(struct proxy *proxy);

/* Borrowed. */
int proxy_pidfd(const struct proxy *proxy);

/* Consumes an egress_update_packet. It may be lost: only EGRESS_EVENT_APPLIED says otherwise. */
void proxy_update(struct proxy *proxy, json_t *update);
