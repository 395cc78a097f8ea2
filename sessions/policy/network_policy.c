#include "sessions/policy/network_policy.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "protocol/egress/upstream.h"

#define MAX_CA_FILE_BYTES (4 * MIB)

static bool read_upstream(struct network_policy *policy, const json_t *json, struct error *err)
{
    CLEANUP(egress_upstream_clear) struct egress_upstream checked = {0};

    policy->upstream = json_incref(json_object_get(json, "upstream"));
    if (!egress_upstream_read(policy->upstream, &checked, err))
        return error_wrap(err, "\"upstream\"");
    policy->has_upstream_login = checked.login != NULL;
    return true;
}

static bool check_ca_file(const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    return file_read(path, MAX_CA_FILE_BYTES, &text, err) &&
           (strstr(buffer_bytes(&text).data, "CERTIFICATE-----") ||
            error_set(err, ERROR_INVALID, "%s has no certificate in PEM", path));
}

/* The variable may be there for other programs, so a bad one is passed over. */
static bool read_ca_file(struct network_policy *policy, const json_t *json, const char *base,
                         struct error *err)
{
    const char *inherited = getenv("SSL_CERT_FILE");
    const char *named = NULL;

    if (!json_field_string(json, "ca_file", &named, err))
        return false;
    if (!named && inherited && inherited[0] == '/' && check_ca_file(inherited, err))
        policy->ca_file = alloc_string(inherited);
    if (!named)
        return true;
    policy->ca_file = path_resolve(base, named);
    return check_ca_file(policy->ca_file, err) || error_wrap(err, "\"ca_file\"");
}

bool network_policy_read(struct network_policy *policy, json_t *json, const char *base,
                         struct error *err)
{
    static const char *const keys[] = {
        "allow", "may_allow", "allow_private", "nameservers", "upstream", "ca_file", NULL};

    return ((!json || json_field_only(json, keys, err)) &&
            egress_rules_read(json, "allow", &policy->allow, err) &&
            egress_rules_read(json, "allow", &policy->ceiling, err) &&
            egress_rules_read(json, "may_allow", &policy->ceiling, err) &&
            egress_ranges_read(json, "allow_private", &policy->allow_private, err) &&
            egress_nameservers_read(json, "nameservers", &policy->nameservers, err) &&
            read_upstream(policy, json, err) && read_ca_file(policy, json, base, err)) ||
           error_wrap(err, "\"network\"");
}

void network_policy_clear(struct network_policy *policy)
{
    egress_rules_clear(&policy->allow);
    egress_rules_clear(&policy->ceiling);
    egress_ranges_clear(&policy->allow_private);
    json_decref(TAKE(policy->upstream));
    free(TAKE(policy->ca_file));
}

bool network_policy_grant(const struct network_policy *policy, json_t *wish,
                          struct egress_rules *rules, struct error *err)
{
    static const char *const keys[] = {"allow", NULL};
    AUTO_JSON json_t *chosen =
        wish ? json_incref(wish) : json_pack("{so}", "allow", egress_rules_to_json(&policy->allow));

    if (!json_field_only(chosen, keys, err) || !json_field_require(chosen, "allow", err) ||
        !egress_rules_read(chosen, "allow", rules, err))
        return false;
    return egress_rules_within(rules, &policy->ceiling, err) ||
           error_wrap(err, "not in \"may_allow\"");
}

json_t *network_policy_wish_of(const struct string_list *env)
{
    const char *hosts = string_list_variable(env, "KERNEL_ALLOW_HOSTS");
    AUTO_STRINGS struct string_list pieces = {0};

    if (!hosts)
        return NULL;

    json_t *allow = json_array();
    string_list_split(&pieces, hosts, ',');
    for (size_t i = 0; i < pieces.count; i++) {
        char *rule = pieces.items[i] + strspn(pieces.items[i], " ");

        for (size_t len = strlen(rule); len > 0 && rule[len - 1] == ' ';)
            rule[--len] = '\0';
        json_array_append_new(allow, json_lossy_string(rule));
    }
    return json_pack("{so}", "allow", allow);
}
