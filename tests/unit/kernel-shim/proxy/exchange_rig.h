#pragma once

/* Runs bytes through an exchange with api.test, for the unit tests and the fuzzers. */

#include <assert.h>
#include <sys/param.h>

#include "kernel-shim/proxy/exchange.h"
#include "protocol/base/json_field.h"

#define VALUE "sk-Zq7/x+9Wv=ab"
#define HIDDEN "***************"
#define PLACEHOLDER "cellblock-secret-KEY-placeholder"

struct talk {
    struct egress_secrets secrets;
    struct proxy_exchange exchange;
    struct buffer sent;     /* to the host */
    struct buffer received; /* by the client */
    struct error err;
};

static void talk_begin(struct talk *talk, bool has_tls)
{
    AUTO_JSON json_t *wish =
        json_pack("{s{ss s[s]} s{ss s[s]}}", "KEY", "value", VALUE, "hosts", "api.test", "FAR",
                  "value", "for-another-host", "hosts", "far.test");
    struct proxy_exchange_plan plan = {.secrets = &talk->secrets, .has_tls = has_tls};

    *talk = (struct talk){0};

    bool is_read = egress_secrets_read(wish, &talk->secrets, &talk->err) &&
                   egress_target_parse(BYTES("api.test"), 443, &plan.target, &talk->err);
    assert(is_read);
    proxy_exchange_init(&talk->exchange, &plan);
}

static void talk_clear(struct talk *talk)
{
    proxy_exchange_clear(&talk->exchange);
    egress_secrets_clear(&talk->secrets);
    buffer_clear(&talk->sent);
    buffer_clear(&talk->received);
}

/* Feeds `step` bytes at a time, for as long as they are taken. */
static bool talk_feed(struct talk *talk, bool is_request, struct bytes *input, size_t step)
{
    for (size_t taken = 1; taken > 0 && input->len > 0;) {
        struct bytes piece = bytes_slice(*input, 0, MIN(step, input->len));

        if (!(is_request
                  ? proxy_exchange_ask(&talk->exchange, &piece, &talk->sent, &talk->err)
                  : proxy_exchange_answer(&talk->exchange, &piece, &talk->received, &talk->err)))
            return false;
        taken = (size_t)(piece.data - input->data);
        *input = bytes_slice(*input, taken, input->len);
    }
    return true;
}
