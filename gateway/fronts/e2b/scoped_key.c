#include "gateway/fronts/e2b/scoped_key.h"

#include <sodium.h>
#include <string.h>

#include "gateway/server/token.h"
#include "protocol/base/alloc.h"

char *scoped_key_make(const struct e2b *e2b, const struct owner *owner, const char *kind,
                      const char *name)
{
    struct bytes secret = keyring_digest(&e2b->options.access->keyring, owner->name);
    AUTO_FREE char *scope = alloc_format("e2b %s %s", kind, name);
    unsigned char code[crypto_generichash_BYTES];
    char text[2 * sizeof(code) + 1];

    crypto_generichash(code, sizeof(code), (const unsigned char *)scope, strlen(scope),
                       (const unsigned char *)secret.data, secret.len);
    return alloc_format("%s.%s", sodium_bin2hex(text, sizeof(text), code, sizeof(code)),
                        owner->name);
}

struct owner *scoped_key_check(const struct e2b *e2b, const char *key, const char *kind,
                               const char *name)
{
    const struct access_options *access = e2b->options.access;
    const char *dot = key ? strchr(key, '.') : NULL;

    if (access->allow_anonymous)
        return access_find_owner(access, NULL);
    if (!dot || keyring_digest(&access->keyring, dot + 1).len == 0)
        return NULL;

    struct owner *owner = keyring_find_by_name(&access->keyring, dot + 1);
    AUTO_FREE char *expected = scoped_key_make(e2b, owner, kind, name);
    return token_matches(key, expected) && !owner->is_monitor ? owner : NULL;
}
