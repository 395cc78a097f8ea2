#pragma once

#include <jansson.h>

#include "protocol/egress/classify.h"
#include "protocol/egress/rule.h"

/* Where one session may connect. A request must match `allow`. The address that it leads to must
 * also be public, or else be in `allow_private`, which allows nothing by itself and must come only
 * from the operator. Starts as {0}, which refuses everything. */
struct egress_policy {
    struct egress_rules allow;
    struct egress_ranges allow_private;
};

/* Each appends the array of strings at `key`, if there is one. An error names the key and the
 * item; the items before it stay added. */
bool egress_rules_read(const json_t *object, const char *key, struct egress_rules *rules,
                       struct error *err);
bool egress_ranges_read(const json_t *object, const char *key, struct egress_ranges *ranges,
                        struct error *err);

/* Each returns a new array of strings. */
json_t *egress_rules_to_json(const struct egress_rules *rules);
json_t *egress_ranges_to_json(const struct egress_ranges *ranges);

/* Whether `address` may be connected to. `own` holds this host's addresses. An IPv4 range in
 * `allow_private` does not open the NAT64, 6to4 or Teredo forms of its addresses. */
bool egress_policy_admits(const struct egress_policy *policy, const struct egress_address *address,
                          const struct egress_ranges *own);

void egress_policy_clear(struct egress_policy *policy);
#define AUTO_EGRESS_POLICY CLEANUP(egress_policy_clear)
