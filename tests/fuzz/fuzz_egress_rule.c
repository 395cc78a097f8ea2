/* The input is tried as a rule, as a range, and as a target. */

#include <arpa/inet.h>
#include <assert.h>

#include "protocol/base/alloc.h"
#include "protocol/egress/policy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void try_rule(const char *text)
{
    AUTO_EGRESS_RULES struct egress_rules rules = {0};
    struct egress_rule again;
    struct error err;

    if (!egress_rules_add(&rules, text, &err))
        return;

    AUTO_FREE char *spelling = egress_rule_format(&rules.items[0]);

    assert(egress_rule_parse(spelling, &again, &err));
    assert(egress_rules_cover(&rules, &again));
    assert(egress_rules_cover(&(struct egress_rules){&again, 1}, &rules.items[0]));
}

static void try_range(const char *text)
{
    AUTO_EGRESS_POLICY struct egress_policy policy = {0};
    struct egress_ranges *ranges = &policy.allow_private;
    struct error err;

    if (!egress_ranges_add(ranges, text, &err))
        return;

    AUTO_FREE char *spelling = egress_range_format(&ranges->items[0]);

    assert(egress_policy_admits(&policy, &ranges->items[0].base, &(struct egress_ranges){0}));
    assert(egress_ranges_add(ranges, spelling, &err));
    assert(memcmp(&ranges->items[0], &ranges->items[1], sizeof(ranges->items[0])) == 0);
}

static void try_target(struct bytes text)
{
    struct egress_target target;
    struct error err;

    /* What the C library would read as an address must never pass for a name. */
    if (egress_target_parse(text, 80, &target, &err) && !target.host.is_address)
        assert(inet_aton(target.host.text, &(struct in_addr){0}) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = alloc_substring((const char *)data, size);

    try_rule(text);
    try_range(text);
    try_target((struct bytes){(const char *)data, size});
    return 0;
}
