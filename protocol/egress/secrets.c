#include "protocol/egress/secrets.h"

#include <stdlib.h>
#include <strings.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    MAX_NAME_BYTES = 128
};

char *egress_placeholder(const char *name)
{
    return alloc_format("cellblock-secret-%s-placeholder", name);
}

static bool is_made_of(const char *text, const char *characters)
{
    return text[0] && strlen(text) <= MAX_NAME_BYTES && !text[strspn(text, characters)];
}

static bool check_value(const struct egress_secret *secret, struct error *err)
{
    struct bytes value = bytes_of(secret->value);

    for (size_t i = 0; i < value.len; i++) {
        if (value.data[i] < ' ' || value.data[i] > '~')
            return error_set(err, ERROR_INVALID,
                             "\"value\" must be printable ASCII, on one line, to fit in a header");
    }
    if (value.len == 0 || value.len > EGRESS_MAX_SECRET_BYTES || bytes_trim(value).len != value.len)
        return error_set(err, ERROR_INVALID,
                         "\"value\" must have 1 to %d bytes, and no space at either end",
                         EGRESS_MAX_SECRET_BYTES);
    return !secret->is_masked || value.len >= EGRESS_MIN_MASKED_BYTES ||
           error_set(err, ERROR_INVALID,
                     "to mask a value of under %d bytes would spoil responses; add \"mask\": false",
                     EGRESS_MIN_MASKED_BYTES);
}

static bool check_header(const char *name, struct error *err)
{
    static const char *const own[] = {"Accept-Encoding",
                                      "Connection",
                                      "Content-Length",
                                      "Host",
                                      "Keep-Alive",
                                      "Range",
                                      "TE",
                                      "Trailer",
                                      "Upgrade",
                                      "Transfer-Encoding",
                                      "Expect",
                                      "Sec-WebSocket-Extensions"};
    bool is_own = strncasecmp(name, "Proxy-", strlen("Proxy-")) == 0;

    if (!is_made_of(name, LETTERS DIGITS "-_."))
        return error_set(err, ERROR_INVALID, "\"header\" must be the name of a header");
    for (size_t i = 0; i < ARRAY_LEN(own); i++)
        is_own |= strcasecmp(name, own[i]) == 0;
    return !is_own || error_set(err, ERROR_INVALID, "\"header\" cannot be %s", name);
}

static bool add_rule(struct egress_rules *rules, const char *text, struct error *err)
{
    if (!egress_rules_add(rules, text, err))
        return false;

    struct egress_rule *rule = &rules->items[rules->count - 1];

    if (rule->port == EGRESS_PORT_WEB)
        rule->port = EGRESS_PORT_ANY;
    return rule->scope != EGRESS_SCOPE_ANY ||
           error_set(err, ERROR_INVALID, "with \"*\", code could send it to a host of its own");
}

static bool add_host(struct egress_secret *secret, const char *text, struct error *err)
{
    bool is_plain = bytes_starts_with(bytes_of(text), "http://");

    if (is_plain || bytes_starts_with(bytes_of(text), "https://"))
        text = strstr(text, "://") + strlen("://");
    return add_rule(&secret->hosts, text, err) &&
           (!is_plain || add_rule(&secret->plain_hosts, text, err));
}

static bool read_hosts(struct egress_secret *secret, const json_t *json, struct error *err)
{
    AUTO_STRINGS struct string_list hosts = {0};

    if (!json_field_strings(json, "hosts", &hosts, err))
        return false;
    if (hosts.count == 0 || hosts.count > EGRESS_MAX_SECRET_HOSTS)
        return error_set(err, ERROR_INVALID, "\"hosts\" must list 1 to %d hosts",
                         EGRESS_MAX_SECRET_HOSTS);
    for (size_t i = 0; i < hosts.count; i++) {
        if (!add_host(secret, hosts.items[i], err))
            return error_wrap(err, "\"hosts\"");
    }
    return true;
}

static bool read_secret(struct egress_secret *secret, json_t *json, struct error *err)
{
    static const char *const keys[] = {"value", "hosts", "header", "mask", NULL};
    const char *value = "";
    const char *header = NULL;

    if (!json_is_object(json))
        return error_set(err, ERROR_INVALID, "expected an object with \"value\" and \"hosts\"");
    if (!json_field_only(json, keys, err) || !json_field_require(json, "value", err) ||
        !json_field_string(json, "value", &value, err) ||
        !json_field_string(json, "header", &header, err) ||
        !json_field_bool(json, "mask", &secret->is_masked, err))
        return false;
    secret->value = alloc_string(value);
    secret->header = alloc_string(header);
    secret->placeholder = header ? NULL : egress_placeholder(secret->name);
    return check_value(secret, err) && (!header || check_header(header, err)) &&
           read_hosts(secret, json, err);
}

bool egress_secrets_read(json_t *json, struct egress_secrets *secrets, struct error *err)
{
    const char *name;
    json_t *entry;

    if (json_object_size(json) > EGRESS_MAX_SECRETS)
        return error_set(err, ERROR_INVALID, "there are over %d", EGRESS_MAX_SECRETS);
    json_object_foreach (json, name, entry) {
        if (!is_made_of(name, LETTERS DIGITS "_") || strchr(DIGITS, name[0]))
            return error_set(err, ERROR_INVALID,
                             "a name is that of a variable: up to %d letters, digits and '_'",
                             MAX_NAME_BYTES);
        secrets->items = alloc_resize(secrets->items, secrets->count + 1, sizeof(*secrets->items));

        struct egress_secret *secret = &secrets->items[secrets->count++];
        *secret = (struct egress_secret){.name = alloc_string(name), .is_masked = true};
        if (!read_secret(secret, entry, err))
            return error_wrap(err, "\"%s\"", name);
    }
    return !json || json_dumpb(json, NULL, 0, JSON_COMPACT) <= EGRESS_MAX_SECRETS_BYTES ||
           error_set(err, ERROR_INVALID, "together they are over %d bytes",
                     EGRESS_MAX_SECRETS_BYTES);
}

void egress_secrets_clear(struct egress_secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++) {
        struct egress_secret *secret = &secrets->items[i];

        free(secret->name);
        free(secret->value);
        free(secret->header);
        free(secret->placeholder);
        egress_rules_clear(&secret->hosts);
        egress_rules_clear(&secret->plain_hosts);
    }
    free(secrets->items);
    *secrets = (struct egress_secrets){0};
}

bool egress_secrets_concern(const struct egress_secrets *secrets,
                            const struct egress_target *target)
{
    for (size_t i = 0; i < secrets->count; i++) {
        if (egress_rules_allow(&secrets->items[i].hosts, target))
            return true;
    }
    return false;
}

static bool covers_any(const struct egress_rules *wide, const struct egress_rules *narrow)
{
    for (size_t i = 0; i < wide->count; i++) {
        struct egress_rule any_port = wide->items[i];

        any_port.port = EGRESS_PORT_ANY;
        for (size_t j = 0; j < narrow->count; j++) {
            if (egress_rules_cover(&(struct egress_rules){&any_port, 1}, &narrow->items[j]))
                return true;
        }
    }
    return false;
}

bool egress_secrets_overlap(const struct egress_secret *one, const struct egress_secret *other)
{
    return covers_any(&one->hosts, &other->hosts) || covers_any(&other->hosts, &one->hosts);
}

json_t *egress_secrets_without_values(json_t *json)
{
    json_t *copy = json_is_object(json) ? json_deep_copy(json) : json_object();
    const char *name;
    json_t *entry;

    json_object_foreach (copy, name, entry)
        json_object_del(entry, "value");
    return copy;
}
