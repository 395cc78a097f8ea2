#pragma once

#include "kernel-shim/proxy/head.h"

/* Turns an origin's answer to a plain request into what the client is to receive. The head gains
 * "Connection: close", which keeps the client from sending a second request; the body passes as it
 * is. */
struct proxy_response {
    struct proxy_head head;
    bool in_body;
};

/* `response` must not move afterwards. */
void proxy_response_init(struct proxy_response *response);
void proxy_response_clear(struct proxy_response *response);

/* Takes all of `input`, and appends the client's bytes to `out`. On failure `out` ends between two
 * responses, where one of the proxy's own may follow. */
bool proxy_response_feed(struct proxy_response *response, struct bytes input, struct buffer *out,
                         struct error *err);

/* Appends a response of the proxy's own, with `message` as its reason phrase and as its body.
 * What is not printable ASCII becomes '?'. */
void proxy_response_compose(struct buffer *out, int status, const char *message);
