#pragma once

#include "kernel-shim/proxy/head.h"

enum proxy_request_stage {
    PROXY_REQUEST_HEAD,
    PROXY_REQUEST_TUNNEL, /* after CONNECT: every byte passes */
    PROXY_REQUEST_BODY,
    PROXY_REQUEST_DONE, /* no byte passes, so a second request goes nowhere */
};

/* Turns what a client sends into what its origin is to receive. */
struct proxy_request {
    struct proxy_head head;
    enum proxy_request_stage stage;
    struct egress_target target; /* known once the stage is past the head */
    bool chunked;
    struct buffer *out; /* during a feed */

    /* If set, it appends the origin's head to `out`, and `target` is not read from the request. */
    bool (*write_head)(struct proxy_request *request, struct error *err);
};

/* `request` must not move afterwards. */
void proxy_request_init(struct proxy_request *request);
void proxy_request_clear(struct proxy_request *request);

/* Takes all of `input`, and appends the origin's bytes to `out`. Fails with ERROR_INVALID or
 * ERROR_TOO_LARGE, in a message that quotes none of the input; do not feed it again then. */
bool proxy_request_feed(struct proxy_request *request, struct bytes input, struct buffer *out,
                        struct error *err);

/* The same, but it leaves in `*input` what follows the request. */
bool proxy_request_take(struct proxy_request *request, struct bytes *input, struct buffer *out,
                        struct error *err);
