#pragma once

#include <event2/event.h>

#include "protocol/base/buffer.h"

/* One direction of a connection. It reads only when all that it last read has been written, so it
 * holds little and a slow receiver slows the sender. The source's end becomes a half-close.
 * The owner keeps both descriptors. */
struct proxy_flow {
    struct buffer pending; /* the owner appends, then calls proxy_flow_advance */
    int source_errnum;     /* why reading failed, or 0 */
    bool source_ended;
    bool discarding; /* the sink has failed or is not wanted; the source is still drained */
    bool finished;   /* the source has ended, and the sink has all of it */

    struct event *readable;
    struct event *writable;
    const struct proxy_flow_handlers *handlers;
    void *owner;
};

struct proxy_flow_handlers {
    /* Appends what is to be written to `pending`. It may drop an end, but not clear the flow. */
    void (*received)(void *owner, struct bytes input);

    /* Runs last after each read or write. It calls proxy_flow_advance, or clears the flow. */
    void (*moved)(void *owner);
};

/* Starts with neither a source nor a sink. `flow` must not move afterwards. */
void proxy_flow_init(struct proxy_flow *flow, const struct proxy_flow_handlers *handlers,
                     void *owner);
void proxy_flow_set_source(struct proxy_flow *flow, struct event_base *base, int fd);
void proxy_flow_set_sink(struct proxy_flow *flow, struct event_base *base, int fd);

/* Each forgets one end, whose descriptor may then be closed. Without its source the flow ends once
 * `pending` is written; without its sink it discards. */
void proxy_flow_drop_source(struct proxy_flow *flow);
void proxy_flow_drop_sink(struct proxy_flow *flow);

/* Writes what it can, then waits for whatever comes next; for input only if `may_read`. It calls no
 * handler. */
void proxy_flow_advance(struct proxy_flow *flow, bool may_read);

void proxy_flow_clear(struct proxy_flow *flow);
