#include "gateway/cli/limit_flags.h"

#include "protocol/base/json_field.h"

void limit_flags_clear(struct limit_flags *flags)
{
    string_list_clear(&flags->limits);
    string_list_clear(&flags->hosts);
}

static bool apply_limits(const struct string_list *words, const json_t *configured,
                         struct profile *profile, struct error *err)
{
    AUTO_JSON json_t *wish = limits_wish_of_words(words);
    const json_t *ceilings = json_object_get(configured, "ceilings");
    struct limits before = profile->ceilings;

    if (!limits_read(&profile->limits, wish, err))
        return false;
    limits_copy_named(&profile->ceilings, &profile->limits, wish);
    limits_copy_named(&profile->ceilings, &before, ceilings);
    return limits_check(&profile->limits, &profile->ceilings, err);
}

bool limit_flags_apply(const struct limit_flags *flags, struct config *config, const char *name,
                       struct error *err)
{
    struct profile *profile = profiles_find(&config->profiles, name, err);
    const json_t *configured = json_object_get(json_object_get(config->json, "profiles"), name);
    AUTO_JSON json_t *hosts = json_pack("{so}", "--allow-host", string_list_to_json(&flags->hosts));

    if (!profile)
        return false;
    if (!hosts)
        return error_set(err, ERROR_INVALID, "the value of --allow-host is not UTF-8");
    if (!apply_limits(&flags->limits, configured, profile, err))
        return error_wrap(err, "--limit");
    return egress_rules_read(hosts, "--allow-host", &profile->network.allow, err) &&
           egress_rules_read(hosts, "--allow-host", &profile->network.ceiling, err);
}
