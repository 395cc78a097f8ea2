#include "protocol/egress/policy.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

bool egress_rules_read(const json_t *object, const char *key, struct egress_rules *rules,
                       struct error *err)
{
    AUTO_STRINGS struct string_list texts = {0};

    if (!json_field_strings(object, key, &texts, err))
        return false;
    for (size_t i = 0; i < texts.count; i++) {
        if (!egress_rules_add(rules, texts.items[i], err))
            return error_wrap(err, "\"%s\"", key);
    }
    return true;
}

bool egress_ranges_read(const json_t *object, const char *key, struct egress_ranges *ranges,
                        struct error *err)
{
    AUTO_STRINGS struct string_list texts = {0};

    if (!json_field_strings(object, key, &texts, err))
        return false;
    for (size_t i = 0; i < texts.count; i++) {
        if (!egress_ranges_add(ranges, texts.items[i], err))
            return error_wrap(err, "\"%s\"", key);
    }
    return true;
}

json_t *egress_rules_to_json(const struct egress_rules *rules)
{
    json_t *array = alloc_check(json_array());

    for (size_t i = 0; i < rules->count; i++) {
        AUTO_FREE char *text = egress_rule_format(&rules->items[i]);

        json_array_append_new(array, json_string(text));
    }
    return array;
}

json_t *egress_ranges_to_json(const struct egress_ranges *ranges)
{
    json_t *array = alloc_check(json_array());

    for (size_t i = 0; i < ranges->count; i++) {
        AUTO_FREE char *text = egress_range_format(&ranges->items[i]);

        json_array_append_new(array, json_string(text));
    }
    return array;
}

bool egress_policy_admits(const struct egress_policy *policy, const struct egress_address *address,
                          const struct egress_ranges *own)
{
    return egress_classify(address, own) == EGRESS_PUBLIC ||
           egress_ranges_hold(&policy->allow_private, address);
}

void egress_policy_clear(struct egress_policy *policy)
{
    egress_rules_clear(&policy->allow);
    egress_ranges_clear(&policy->allow_private);
}
