#pragma once

#include <stdint.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* What travels on the one byte stream between a relay and its guest. Both come from one build, and
 * run on one processor. The relay trusts nothing that it reads. */

enum {
    TUNNEL_MAX_BODY_BYTES = 256 * 1024
};

enum tunnel_frame_type {
    /* One of init's packets. The body starts with `argument` ids, of the substreams that stand for
     * its descriptors. */
    TUNNEL_PACKET = 1,

    /* These five are about `substream`. */
    TUNNEL_OPEN,   /* `argument` is its kind, plus 65536 times its port */
    TUNNEL_DATA,   /* no more than the window may be uncredited */
    TUNNEL_CREDIT, /* `argument` more bytes have been written to the descriptor */
    TUNNEL_END,    /* no data follows. `argument` is 1 if the connection was reset */
    TUNNEL_REFUSE, /* the descriptor takes no more data */

    /* Notes, which the tunnel only passes on. */
    TUNNEL_HELLO, /* from the guest, before all else */
    TUNNEL_SETUP, /* the answer: TUNNEL_SEED_BYTES of entropy, and the settings of guest_plan.h */
    TUNNEL_READY, /* from the guest, once init runs */
    TUNNEL_PORTS, /* from the guest: all that listen there, as uint16_t */
    TUNNEL_CLOCK, /* empty from the guest; the answer is microseconds since the epoch, as int64_t */
};

enum {
    TUNNEL_SEED_BYTES = 64
};

struct tunnel_frame {
    uint32_t type;
    uint32_t substream;
    uint32_t argument;
    struct bytes body;
};

void tunnel_frame_write(struct buffer *out, struct tunnel_frame frame);

/* Takes a frame from the front of `*input`, into which it then points. If that is incomplete, it
 * takes nothing and the frame's type is 0. */
bool tunnel_frame_read(struct bytes *input, struct tunnel_frame *frame, struct error *err);
