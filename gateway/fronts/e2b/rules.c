#include "gateway/fronts/e2b/rules.h"

#include <stdlib.h>
#include <strings.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/egress/secrets.h"

/* Rules also set such headers as Accept, whose values would be masked all over a response. */
static bool is_credential(const char *header, const char *value)
{
    static const char *const signs[] = {"auth",   "key",        "token", "secret",   "password",
                                        "cookie", "credential", "jwt",   "signature"};
    bool has_sign = strncasecmp(value, "Bearer ", strlen("Bearer ")) == 0;

    for (size_t i = 0; i < ARRAY_LEN(signs); i++)
        has_sign |= strcasestr(header, signs[i]) != NULL;
    return has_sign && strlen(value) >= EGRESS_MIN_MASKED_BYTES;
}

static bool add_rule(json_t *secrets, const char *host, const json_t *rule, struct error *err)
{
    json_t *transform = NULL;
    json_t *headers = NULL;
    const char *header;
    json_t *item;

    if (!json_is_object(rule))
        return error_set(err, ERROR_INVALID, "a rule must be an object");
    if (!json_field_object(rule, "transform", &transform, err) ||
        !json_field_object(transform, "headers", &headers, err))
        return false;
    json_object_foreach (headers, header, item) {
        AUTO_FREE char *name = alloc_format("RULE_%zu", json_object_size(secrets) + 1);
        const char *value = json_string_value(item);

        if (!value)
            return error_set(err, ERROR_INVALID, "a header's value must be a string");
        if (strstr(value, "${e2b."))
            return error_set(err, ERROR_UNSUPPORTED,
                             "E2B's stored secrets and identity tokens are not supported: put the "
                             "value itself in the header");
        json_object_set_new(secrets, name,
                            json_pack("{ss ss s[s] sb}", "value", value, "header", header, "hosts",
                                      host, "mask", is_credential(header, value)));
    }
    return true;
}

static bool add_host(json_t *secrets, const json_t *rules, const char *host, struct error *err)
{
    json_t *list = NULL;

    if (!json_field_array(rules, host, &list, err))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!add_rule(secrets, host, json_array_get(list, i), err))
            return false;
    }
    return true;
}

/* Of secrets that set one header the last wins, so the widest hosts go first. */
static int compare_hosts(const void *first, const void *second)
{
    const char *a = *(char *const *)first;
    const char *b = *(char *const *)second;

    return ((b[0] == '*') - (a[0] == '*')) ?: (int)strlen(a) - (int)strlen(b);
}

static bool add_hosts(json_t *secrets, json_t *rules, struct error *err)
{
    AUTO_STRINGS struct string_list hosts = {0};
    AUTO_EGRESS_SECRETS struct egress_secrets checked = {0};
    const char *host;
    json_t *list;

    json_object_foreach (rules, host, list)
        string_list_add(&hosts, host);
    if (hosts.count > 0)
        qsort(hosts.items, hosts.count, sizeof(*hosts.items), compare_hosts);
    for (size_t i = 0; i < hosts.count; i++) {
        if (!add_host(secrets, rules, hosts.items[i], err))
            return false;
    }
    return egress_secrets_read(secrets, &checked, err);
}

json_t *e2b_read_rules(const json_t *network, struct error *err)
{
    AUTO_JSON json_t *secrets = json_object();
    json_t *rules = NULL;

    if (!json_field_object(network, "rules", &rules, err))
        return NULL;
    if (add_hosts(secrets, rules, err))
        return TAKE(secrets);
    error_wrap(err, "\"rules\"");
    return NULL;
}
