#pragma once

#include <zlib.h>

#include "kernel-shim/proxy/frames.h"
#include "kernel-shim/proxy/head.h"
#include "kernel-shim/proxy/range.h"

/* What a response's reader must know of its request. */
struct proxy_asked {
    bool is_head;
    bool is_old; /* HTTP/1.0, which has no chunks */
    bool keeps_alive;
    bool is_websocket;
    bool has_range;
    struct proxy_range range;
};

enum proxy_masked_stage {
    PROXY_MASKED_HEAD,
    PROXY_MASKED_BODY,
    PROXY_MASKED_FRAMES, /* of a WebSocket, until the connection ends */
    PROXY_MASKED_DONE,
};

/* Turns a host's answer to one request into what the client is to receive, with no secret in it. A
 * body is decoded as far as masking needs, and one that cannot be is refused. */
struct proxy_masked_response {
    struct proxy_head head;
    enum proxy_masked_stage stage;
    struct proxy_asked asked; /* set it before the first feed */
    bool keeps_alive;         /* known once the stage is past the head */

    struct proxy_masking masking;
    struct proxy_frames frames;
    bool ends_at_close;
    bool writes_chunks;
    bool is_cut;
    struct proxy_cut cut;
    z_stream *inflater;
    bool is_inflated;   /* so far, to the end of a stream */
    struct buffer *out; /* during a feed */
};

/* `response` must not move afterwards. */
void proxy_masked_response_init(struct proxy_masked_response *response,
                                const struct proxy_mask *mask);
void proxy_masked_response_clear(struct proxy_masked_response *response);

/* Takes bytes from the front of `*input`, and appends the client's to `out`: about a mebibyte at
 * most. No error quotes the input. After one, `out` ends between two responses if the stage is
 * still the head. */
bool proxy_masked_response_feed(struct proxy_masked_response *response, struct bytes *input,
                                struct buffer *out, struct error *err);

/* The host has closed. Fails unless that completes the response. */
bool proxy_masked_response_end(struct proxy_masked_response *response, struct buffer *out,
                               struct error *err);
