#include "gateway/fronts/common/link_grant.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>

#include "gateway/server/token.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"

#define SECOND_US INT64_C(1000000)

enum {
    SIGNATURE_BYTES = 16,
    MAX_EXPIRY_DIGITS = 12,
};

/* NULL unless the session has a key, and the token is in force. */
static char *write_grant(const struct previews *previews, const struct record *record,
                         const char *subject, int64_t expiry_s, const char *name)
{
    const char *key = ops_link_key(record);
    struct bytes digest = keyring_digest(&previews->access->keyring, name);
    AUTO_FREE char *terms = alloc_format("%s %s %" PRId64 " ", record->id.text, subject, expiry_s);
    unsigned char signature[crypto_auth_hmacsha256_BYTES];
    char text[2 * SIGNATURE_BYTES + 1];
    crypto_auth_hmacsha256_state state;

    if (!key || digest.len == 0)
        return NULL;
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)key, strlen(key));
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)terms, strlen(terms));
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)digest.data, digest.len);
    crypto_auth_hmacsha256_final(&state, signature);
    return alloc_format("%" PRId64 ".%s.%s", expiry_s,
                        sodium_bin2hex(text, sizeof(text), signature, SIGNATURE_BYTES), name);
}

struct owner *link_grant_check(const struct previews *previews, const struct record *record,
                               const char *subject, const char *grant, int64_t *expires_us)
{
    size_t digits = strspn(grant, "0123456789");
    const char *dot = grant[digits] == '.' ? strchr(grant + digits + 1, '.') : NULL;

    if (!dot || digits > MAX_EXPIRY_DIGITS)
        return NULL;

    int64_t expiry_s = strtoll(grant, NULL, 10);
    struct owner *maker = keyring_find_by_name(&previews->access->keyring, dot + 1);
    AUTO_FREE char *expected = write_grant(previews, record, subject, expiry_s, dot + 1);

    if (!expected || !token_matches(grant, expected) || maker->is_monitor ||
        !owner_may_see(maker, record->owner))
        return NULL;
    *expires_us = expiry_s * SECOND_US;
    return maker;
}

int64_t link_grant_expiry_us(int64_t expires_s)
{
    return (clock_wall_us() / SECOND_US + 1 + expires_s) * SECOND_US;
}

char *link_grant_write(const struct previews *previews, const struct record *record,
                       const char *subject, int64_t expires_us, const struct owner *maker,
                       struct error *err)
{
    char *grant = write_grant(previews, record, subject, expires_us / SECOND_US, owner_name(maker));

    if (!grant)
        error_set(err, ERROR_FORBIDDEN, "this token has been revoked");
    return grant;
}
