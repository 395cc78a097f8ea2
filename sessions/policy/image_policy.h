#pragma once

#include <jansson.h>

#include "protocol/base/string_list.h"
#include "sessions/policy/image_reference.h"

/* A profile's "image", "images" and "registries". Starts as {0}, which allows no image. */
struct image_policy {
    char *own;                   /* for a session that names none, or NULL */
    struct string_list patterns; /* those that one may name */
    json_t *registries;          /* {HOST: {"insecure", "hosts", "ca": PATH, "auth": BASE64}} */
};

/* `json` is the whole profile. Clear the policy afterwards, whatever the result. */
bool image_policy_read(struct image_policy *policy, const json_t *json, const char *base,
                       struct error *err);
void image_policy_clear(struct image_policy *policy);

/* Fills a zeroed `reference` from a client's `wish`, or from the profile's own if that is NULL. A
 * file's path has its links resolved, and must match after that. Sets `*is_own` if it is the
 * profile's. What no pattern matches is an ERROR_FORBIDDEN. */
bool image_policy_grant(const struct image_policy *policy, const char *wish,
                        struct image_reference *reference, bool *is_own, struct error *err);

/* Whether a pattern matches some tag of that repository or file. */
bool image_policy_knows(const struct image_policy *policy, const struct image_reference *reference);
