#pragma once

#include <stdint.h>

#include "kernel-shim/proxy/mask.h"
#include "protocol/base/error.h"

/* Masks the messages that a WebSocket's server sends. One that comes as a single frame stays one.
 * Starts as {.message = {.mask}}. */
struct proxy_frames {
    struct proxy_masking message;
    struct buffer head;    /* of the present frame, as far as it has come */
    struct buffer control; /* the same, for the payload of a control frame */
    bool has_head;
    uint64_t bytes_left;
    bool is_fragmented; /* a message has begun, and its last frame has not ended */
};

/* Fails on what RFC 6455 forbids, and on any extension. Do not feed it again then. */
bool proxy_frames_feed(struct proxy_frames *frames, struct bytes input, struct buffer *out,
                       struct error *err);
void proxy_frames_clear(struct proxy_frames *frames);
