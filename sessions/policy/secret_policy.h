#pragma once

#include "protocol/base/string_list.h"
#include "protocol/egress/secrets.h"

/* A profile's "secrets", which every session of it has. Starts as {0}. */
struct secret_policy {
    json_t *wish;             /* as in protocol/egress/secrets.h, or NULL */
    struct string_list files; /* that held values */
    bool is_in_config;        /* some value is written there */
};

/* `json` may be NULL. An entry may have "value_file", under `base`, in place of "value". Clear the
 * policy afterwards, whatever the result. */
bool secret_policy_read(struct secret_policy *policy, json_t *json, const char *base,
                        struct error *err);

/* Adds those of `wish`, which may be NULL, in place of any that have their names. */
bool secret_policy_add(struct secret_policy *policy, json_t *wish, struct error *err);

void secret_policy_clear(struct secret_policy *policy);

/* Checks the secrets that a session asks for besides, and that `env` has none of their names.
 * Either may be NULL. */
bool secret_policy_check(const struct secret_policy *policy, json_t *wish, const json_t *env,
                         struct error *err);
