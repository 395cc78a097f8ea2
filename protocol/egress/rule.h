#pragma once

#include "protocol/egress/target.h"

/* A rule is HOST or HOST:PORT. Case and a trailing dot do not matter.
 *
 *   example.org          that name, on ports 80 and 443
 *   *.example.org:443    names beneath it at any depth, but not example.org itself
 *   203.0.113.7:8080     requests that give this address, not names that resolve to it
 *   [2001:db8::1]:443
 *   example.org:*        any port
 *   *                    any name or address, on ports 80 and 443; *:* for any port
 *
 * No rule opens an address that is not public: see policy.h. */

enum egress_scope {
    EGRESS_SCOPE_HOST,
    EGRESS_SCOPE_BENEATH,
    EGRESS_SCOPE_ANY,
};

enum {
    EGRESS_PORT_WEB = -1, /* 80 and 443 */
    EGRESS_PORT_ANY = -2,
};

struct egress_rule {
    enum egress_scope scope;
    struct egress_host host; /* empty for EGRESS_SCOPE_ANY */
    int port;
};

/* A bad rule is an ERROR_INVALID that quotes it. */
bool egress_rule_parse(const char *text, struct egress_rule *rule, struct error *err);

/* The one spelling of the rule, which parses back to it. The caller frees it. */
char *egress_rule_format(const struct egress_rule *rule);

/* Starts as {0}, which allows nothing. */
struct egress_rules {
    struct egress_rule *items;
    size_t count;
};

enum {
    EGRESS_MAX_RULES = 256
};

/* As egress_rule_parse. One rule more than EGRESS_MAX_RULES is an ERROR_INVALID too. */
bool egress_rules_add(struct egress_rules *rules, const char *text, struct error *err);

bool egress_rules_allow(const struct egress_rules *rules, const struct egress_target *target);

/* Whether `rules` allow all that `rule` does. "a.org:80" and "a.org:443" together cover "a.org",
 * but only a rule for any port covers another. */
bool egress_rules_cover(const struct egress_rules *rules, const struct egress_rule *rule);

/* Fails with an ERROR_FORBIDDEN that quotes the first of `wanted` that `ceiling` does not cover. */
bool egress_rules_within(const struct egress_rules *wanted, const struct egress_rules *ceiling,
                         struct error *err);

void egress_rules_clear(struct egress_rules *rules);
#define AUTO_EGRESS_RULES CLEANUP(egress_rules_clear)
