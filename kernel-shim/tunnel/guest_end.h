#pragma once

#include "kernel-shim/shim/ports/listeners.h"
#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* The guest's end of a tunnel. To init it is the shim. It tells the relay which ports listen, ahead
 * of any output that could announce one. */
struct guest_end;

/* What depends on the kind of guest. All but the first are optional. */
struct guest_handlers {
    /* Starts init as the settings of guest_plan.h say, and returns its packet socket, or -1. */
    int (*start)(struct bytes seed, struct bytes settings, void *context, struct error *err);

    /* For settings that the gateway sends later. */
    void (*on_change)(struct bytes settings, void *context);

    /* May add members to the open object of an "exited" event. */
    void (*explain_exit)(struct buffer *event, void *context);

    void (*on_time)(int64_t wall_us, void *context); /* the host's, each minute */
    void (*on_tick)(void *context);                  /* at least twice a second */
};

/* Takes over the link, and the listener on the proxy's port, which may be -1. Neither may block. */
struct guest_end *guest_end_new(int link, int proxy, struct listeners listeners,
                                const struct guest_handlers *handlers, void *context);
void guest_end_free(struct guest_end *end);

/* As tunnel_turn. It may wait for less than `timeout_ms`, which is not negative. */
bool guest_end_turn(struct guest_end *end, int timeout_ms, struct error *err);
