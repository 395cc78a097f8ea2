#pragma once

#include "kernel-shim/proxy/credentials.h"
#include "kernel-shim/proxy/masked_response.h"
#include "kernel-shim/proxy/request.h"

struct proxy_exchange_plan {
    const struct egress_secrets *secrets;
    struct egress_target target;
    bool has_tls;
    bool is_loopback;

    /* Whether the far end is another proxy, which takes whole URLs; and its login, or NULL. */
    bool is_to_proxy;
    const char *proxy_login;
};

/* The requests of one connection to one host, and their responses, one pair at a time. Requests
 * gain their secrets, and responses lose them. It does no input or output of its own. */
struct proxy_exchange {
    struct proxy_request request;
    struct proxy_masked_response response;
    struct proxy_exchange_plan plan;
    struct proxy_credentials credentials;
    struct proxy_mask mask;
    size_t completed; /* pairs */
    bool is_over;     /* nothing more will pass either way */
};

/* `exchange` must not move afterwards. It borrows what the plan points to. */
void proxy_exchange_init(struct proxy_exchange *exchange, const struct proxy_exchange_plan *plan);
void proxy_exchange_clear(struct proxy_exchange *exchange);

/* Each takes what it can from the front of `*input`, which may be nothing until the other has had
 * its turn, and appends the other side's bytes to `out`. No error quotes the input or a value. */
bool proxy_exchange_ask(struct proxy_exchange *exchange, struct bytes *input, struct buffer *out,
                        struct error *err);
bool proxy_exchange_answer(struct proxy_exchange *exchange, struct bytes *input, struct buffer *out,
                           struct error *err);

/* Whether a request's head has gone out, and whether the client has the head of its response. */
bool proxy_exchange_has_asked(const struct proxy_exchange *exchange);
bool proxy_exchange_is_answering(const struct proxy_exchange *exchange);
