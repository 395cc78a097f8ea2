#pragma once

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* A profile's "packages", "allow_packages" and "indexes". Starts as {0}. */
struct package_policy {
    json_t *wishes; /* an array of what package_wish_read gives, for every session; may be NULL */
    bool may_ask;
    struct string_list indexes;  /* pip's URLs, the preferred first */
    struct string_list channels; /* conda's */
    struct string_list hosts;    /* rules for all that a build may reach */
    json_t *logins; /* what the URLs had, as secrets of protocol/egress/secrets.h; or NULL */
};

/* `json` is the profile's object. Set `may_ask` to its default first. Clear the policy afterwards,
 * whatever the result. */
bool package_policy_read(struct package_policy *policy, json_t *json, struct error *err);
void package_policy_clear(struct package_policy *policy);

/* Adds to what every session has. `json` is as below. */
bool package_policy_add(struct package_policy *policy, json_t *json, struct error *err);

/* Reads a value of "packages": an array of pip's requirements, or an object with the arrays "pip",
 * "conda" and "requirements", and the texts "environment" and "script". `*wish` gets a new such
 * object, with no empty member, whatever the result. `json` may be NULL. */
bool package_wish_read(json_t *json, json_t **wish, struct error *err);

/* A new wish from words as people type them: "xarray", "a,b" or "conda:ffmpeg". */
json_t *package_wish_of_words(const struct string_list *words);
