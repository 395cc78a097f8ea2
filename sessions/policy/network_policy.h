#pragma once

#include "protocol/base/string_list.h"
#include "protocol/egress/control.h"

/* A profile's "network". Starts as {0}, which allows nothing. */
struct network_policy {
    struct egress_rules allow;   /* for a session that asks for nothing */
    struct egress_rules ceiling; /* what one may ask for: "allow" and "may_allow" together */
    struct egress_ranges allow_private;
    struct egress_nameservers nameservers;
    json_t *upstream; /* see protocol/egress/upstream.h; or NULL */
    bool has_upstream_login;
    char *ca_file; /* more roots, for the hosts of secrets; or NULL */
};

/* `json` may be NULL, and a relative path lies under `base`. Clear the policy afterwards, whatever
 * the result. */
bool network_policy_read(struct network_policy *policy, json_t *json, const char *base,
                         struct error *err);
void network_policy_clear(struct network_policy *policy);

/* Fills empty `rules` from a client's {"allow": [...]}, or with the policy's own if `wish` is NULL.
 * What lies past the ceiling is an ERROR_FORBIDDEN. Clear `rules`, whatever the result. */
bool network_policy_grant(const struct network_policy *policy, json_t *wish,
                          struct egress_rules *rules, struct error *err);

/* The wish that KERNEL_ALLOW_HOSTS in `env` makes, with commas between its rules, or NULL. */
json_t *network_policy_wish_of(const struct string_list *env);
