#pragma once

#include <jansson.h>

#include "sessions/store/public.h"

/* The browsers that have signed out. A sign-in is known by its token's name and its expiry.
 *
 * Only the latest SIGN_OUTS_KEPT expiries of a name are kept. Once it has that many, every sign-in
 * that is older than them has ended too. So nothing comes back when one is forgotten, and nodes can
 * merge theirs in any order and agree. */
struct sign_outs;

enum {
    SIGN_OUTS_KEPT = 32
};

/* `store` must outlive the result. */
struct sign_outs *sign_outs_open(struct store *store, struct error *err);
void sign_outs_free(struct sign_outs *sign_outs);

/* If it cannot be stored, it still holds until the gateway restarts. */
bool sign_outs_add(struct sign_outs *sign_outs, const char *name, int64_t expiry_us,
                   struct error *err);
bool sign_outs_include(const struct sign_outs *sign_outs, const char *name, int64_t expiry_us);

/* For a cluster. The sum is of those that have not expired, and is 0 if there are none. */
uint64_t sign_outs_sum(const struct sign_outs *sign_outs);
json_t *sign_outs_export(const struct sign_outs *sign_outs); /* borrowed */
bool sign_outs_merge(struct sign_outs *sign_outs, json_t *exported, struct error *err);
