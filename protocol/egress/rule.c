#include "protocol/egress/rule.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"

enum {
    PORT_HTTP = 80,
    PORT_HTTPS = 443,
};

static bool parse_scope(struct bytes text, struct egress_rule *rule, struct error *err)
{
    if (bytes_is(text, "*")) {
        rule->scope = EGRESS_SCOPE_ANY;
        return true;
    }
    if (!bytes_starts_with(text, "*."))
        return egress_host_parse(text, &rule->host, err);

    rule->scope = EGRESS_SCOPE_BENEATH;
    if (!egress_host_parse(bytes_slice(text, 2, text.len), &rule->host, err))
        return false;
    return !rule->host.is_address ||
           error_set(err, ERROR_INVALID, "\"*.\" goes before a name, not an address");
}

static bool parse_rule(const char *text, struct egress_rule *rule, struct error *err)
{
    struct bytes host;
    struct bytes port;
    uint16_t number;

    if (strchr(text, '/'))
        return error_set(err, ERROR_INVALID, "expected HOST or HOST:PORT, not a URL or a range");

    *rule = (struct egress_rule){.scope = EGRESS_SCOPE_HOST};
    egress_target_split(bytes_of(text), &host, &port);
    if (!parse_scope(host, rule, err))
        return false;
    if (!port.data)
        rule->port = EGRESS_PORT_WEB;
    else if (bytes_is(port, "*"))
        rule->port = EGRESS_PORT_ANY;
    else if (egress_port_parse(port, &number, err))
        rule->port = number;
    else
        return false;
    return true;
}

bool egress_rule_parse(const char *text, struct egress_rule *rule, struct error *err)
{
    return parse_rule(text, rule, err) || error_wrap(err, "rule \"%.300s\"", text);
}

char *egress_rule_format(const struct egress_rule *rule)
{
    static const char *const prefixes[] = {
        [EGRESS_SCOPE_HOST] = "",
        [EGRESS_SCOPE_BENEATH] = "*.",
        [EGRESS_SCOPE_ANY] = "*",
    };
    const char *prefix = prefixes[rule->scope];

    if (rule->port > 0)
        return alloc_format("%s%s:%d", prefix, rule->host.text, rule->port);
    return alloc_format("%s%s%s", prefix, rule->host.text,
                        rule->port == EGRESS_PORT_ANY ? ":*" : "");
}

bool egress_rules_add(struct egress_rules *rules, const char *text, struct error *err)
{
    struct egress_rule rule;

    if (rules->count >= EGRESS_MAX_RULES) {
        return error_set(err, ERROR_INVALID, "rule \"%.300s\": at most %d rules are allowed", text,
                         EGRESS_MAX_RULES);
    }
    if (!egress_rule_parse(text, &rule, err))
        return false;
    rules->items = alloc_resize(rules->items, rules->count + 1, sizeof(rule));
    rules->items[rules->count++] = rule;
    return true;
}

static bool is_beneath(const struct egress_host *host, const struct egress_host *parent)
{
    struct bytes name = bytes_of(host->text);
    size_t parent_len = strlen(parent->text);

    return !host->is_address && name.len > parent_len && bytes_ends_with(name, parent->text) &&
           name.data[name.len - parent_len - 1] == '.';
}

static bool covers_hosts(const struct egress_rule *wide, const struct egress_rule *narrow)
{
    if (wide->scope == EGRESS_SCOPE_ANY)
        return true;
    if (wide->scope == narrow->scope && strcmp(wide->host.text, narrow->host.text) == 0)
        return true;
    return wide->scope == EGRESS_SCOPE_BENEATH && is_beneath(&narrow->host, &wide->host);
}

static bool covers_port(const struct egress_rule *wide, int port)
{
    if (wide->port == EGRESS_PORT_WEB)
        return port == PORT_HTTP || port == PORT_HTTPS;
    return wide->port == EGRESS_PORT_ANY || wide->port == port;
}

static bool cover_on_port(const struct egress_rules *rules, const struct egress_rule *rule,
                          int port)
{
    for (size_t i = 0; i < rules->count; i++) {
        if (covers_port(&rules->items[i], port) && covers_hosts(&rules->items[i], rule))
            return true;
    }
    return false;
}

bool egress_rules_cover(const struct egress_rules *rules, const struct egress_rule *rule)
{
    if (rule->port == EGRESS_PORT_WEB)
        return cover_on_port(rules, rule, PORT_HTTP) && cover_on_port(rules, rule, PORT_HTTPS);
    return cover_on_port(rules, rule, rule->port);
}

bool egress_rules_allow(const struct egress_rules *rules, const struct egress_target *target)
{
    struct egress_rule exact = {EGRESS_SCOPE_HOST, target->host, target->port};

    return egress_rules_cover(rules, &exact);
}

bool egress_rules_within(const struct egress_rules *wanted, const struct egress_rules *ceiling,
                         struct error *err)
{
    for (size_t i = 0; i < wanted->count; i++) {
        if (!egress_rules_cover(ceiling, &wanted->items[i])) {
            AUTO_FREE char *text = egress_rule_format(&wanted->items[i]);

            return error_set(err, ERROR_FORBIDDEN,
                             "rule \"%s\" allows more than the profile permits", text);
        }
    }
    return true;
}

void egress_rules_clear(struct egress_rules *rules)
{
    free(rules->items);
    *rules = (struct egress_rules){0};
}
