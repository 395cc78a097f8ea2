#pragma once

#include "kernel-shim/proxy/head.h"
#include "kernel-shim/proxy/mask.h"
#include "protocol/egress/secrets.h"

/* The secrets of one connection. */
struct proxy_credentials {
    const struct egress_secrets *secrets; /* all of the session's */
    struct egress_target target;
    bool is_private;         /* nobody else can read the connection: it has TLS, or is loopback */
    struct string_list sent; /* the names of those that have gone out */
};

/* Adds to `mask` what must not come back from the target. */
void proxy_credentials_mask(const struct proxy_credentials *credentials, struct proxy_mask *mask);

/* Replaces the placeholders in the values of `head`, and within Basic credentials. Headers that a
 * secret sets leave `head`, and are appended to `added`. Fails with ERROR_FORBIDDEN if a
 * placeholder's value would go in the clear, or with ERROR_TOO_LARGE. */
bool proxy_credentials_insert(struct proxy_credentials *credentials, struct proxy_head *head,
                              struct buffer *added, struct error *err);
