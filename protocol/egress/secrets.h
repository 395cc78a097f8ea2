#pragma once

#include <jansson.h>

#include "protocol/egress/rule.h"

/* Values that the proxy adds to a session's requests, so that its jail need not hold them. As JSON:
 *
 *   {NAME: {"value", "hosts": [...], "header"?, "mask"?}}
 *
 * A host is a rule of rule.h but `*`, and without a port it means any. It is for TLS alone, unless
 * it begins with http://. */

enum {
    EGRESS_MAX_SECRETS = 32,
    EGRESS_MAX_SECRET_HOSTS = 16,
    EGRESS_MAX_SECRET_BYTES = 8 * 1024,   /* of one value */
    EGRESS_MAX_SECRETS_BYTES = 16 * 1024, /* of all of the JSON */
    EGRESS_MIN_MASKED_BYTES = 6,          /* a shorter value would be found in ordinary text */
};

struct egress_secret {
    char *name;
    char *value;       /* printable ASCII */
    char *header;      /* which the proxy sets to the value; or NULL, and then there is this: */
    char *placeholder; /* which the proxy replaces in any header */
    bool is_masked;
    struct egress_rules hosts;
    struct egress_rules plain_hosts; /* those of `hosts` that may have it without TLS */
};

/* Starts as {0}. */
struct egress_secrets {
    struct egress_secret *items;
    size_t count;
};

/* Appends those of `json`, which may be NULL. No error quotes a value. Clear `secrets` afterwards,
 * whatever the result. */
bool egress_secrets_read(json_t *json, struct egress_secrets *secrets, struct error *err);
void egress_secrets_clear(struct egress_secrets *secrets);
#define AUTO_EGRESS_SECRETS CLEANUP(egress_secrets_clear)

/* Whether any is for `target`. */
bool egress_secrets_concern(const struct egress_secrets *secrets,
                            const struct egress_target *target);

/* Whether some host, on whatever port, is among those of both. */
bool egress_secrets_overlap(const struct egress_secret *one, const struct egress_secret *other);

/* It depends on the name alone, so one that code has saved outlasts a change of value. The caller
 * frees it. */
char *egress_placeholder(const char *name);

/* A new copy of the JSON, with no values. Accepts anything, and NULL. */
json_t *egress_secrets_without_values(json_t *json);
