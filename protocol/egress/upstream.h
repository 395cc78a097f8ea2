#pragma once

#include <jansson.h>

#include "protocol/egress/rule.h"

/* Another HTTP proxy, through which ours goes. As JSON, its URL or
 *
 *   {"url": "http://[USER:PASSWORD@]HOST[:PORT]", "except": [rules], "check_names": true}
 *
 * Starts as {0}, which is none. */
struct egress_upstream {
    struct egress_target proxy; /* its port is 0 if there is none */
    char *login;                /* for Proxy-Authorization, or NULL */
    struct egress_rules except; /* these are reached directly; without a port, on any */
    bool checks_names;          /* refuse a name that leads to a private address from here */
};

enum {
    EGRESS_MAX_EXCEPTIONS = 32
};

/* `json` may be NULL. No error quotes the password. Clear `upstream` afterwards, whatever the
 * result. */
bool egress_upstream_read(json_t *json, struct egress_upstream *upstream, struct error *err);
void egress_upstream_clear(struct egress_upstream *upstream);

bool egress_upstream_serves(const struct egress_upstream *upstream,
                            const struct egress_target *target);
