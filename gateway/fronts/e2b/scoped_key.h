#pragma once

#include "gateway/fronts/e2b/front.h"

/* A key that opens one thing of an owner's, such as a volume, and nothing else. It is derived from
 * the owner's token, so every node can check it, nothing is stored, and it ends with that token. */

/* `kind` says what sort of thing `name` is. The caller frees the result. */
char *scoped_key_make(const struct e2b *e2b, const struct owner *owner, const char *kind,
                      const char *name);

/* Its owner, or NULL if it does not open that thing. `key` may be NULL. */
struct owner *scoped_key_check(const struct e2b *e2b, const char *key, const char *kind,
                               const char *name);
