#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* The envelopes of Connect's streams: a byte of flags, a big-endian length of 32 bits, and a
 * message. */

#define FRAME_MAX_BYTES (4 * MIB)

enum frame_flags {
    FRAME_COMPRESSED = 1,
    FRAME_LAST = 2, /* only a server sends it */
};

enum frame_step {
    FRAME_FOUND,
    FRAME_UNFINISHED,
    FRAME_FAILED,
};

/* Takes a client's first frame off `*input`, if all of it is there. */
enum frame_step frame_take(struct bytes *input, struct bytes *message, struct error *err);

/* Narrows a body that must be exactly one frame to its message. */
bool frame_unwrap(struct bytes *body, struct error *err);

void frame_add(struct buffer *out, unsigned flags, struct bytes message);
