#include "gateway/fronts/e2b/signature.h"

#include <inttypes.h>
#include <sodium.h>

#include "gateway/fronts/common/argument.h"
#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/clock.h"

#define VERSION "v1_"

static void add_text(crypto_hash_sha256_state *state, const char *text)
{
    crypto_hash_sha256_update(state, (const unsigned char *)text, strlen(text));
}

/* What is signed is PATH:OPERATION:USER:TOKEN, and then :EXPIRY if there is one. The URL does not
 * name its sandbox, so each is tried. */
static struct lease *find_signer(const struct e2b *e2b, const char *before, const char *after,
                                 const char *digest)
{
    crypto_hash_sha256_state begun;
    struct lease *lease;

    crypto_hash_sha256_init(&begun);
    add_text(&begun, before);
    TAILQ_FOREACH (lease, &e2b->leases, entry) {
        crypto_hash_sha256_state state = begun;
        unsigned char expected[crypto_hash_sha256_BYTES];

        add_text(&state, lease->token);
        add_text(&state, after);
        crypto_hash_sha256_final(&state, expected);
        if (sodium_memcmp(expected, digest, sizeof(expected)) == 0)
            break;
    }
    return lease;
}

struct lease *signature_find_lease(const struct e2b *e2b, const struct http_request *request,
                                   struct error *err)
{
    AUTO_FREE char *padded = alloc_format("%s=", http_request_query(request, "signature"));
    struct bytes signature = bytes_of(padded);
    const char *expiry = http_request_query(request, "signature_expiration");
    int64_t expires_s = INT64_MAX;
    AUTO_BUFFER struct buffer digest = {0};
    struct lease *lease = NULL;

    if (!argument_read_integer("signature_expiration", expiry, 0, INT64_MAX, &expires_s, err))
        return NULL;

    AUTO_FREE char *before =
        alloc_format("%s:%s:%s:", http_request_query(request, "path") ?: "",
                     strcmp(http_request_method(request), "POST") == 0 ? "write" : "read",
                     http_request_query(request, "username") ?: "");
    AUTO_FREE char *after = expiry ? alloc_format(":%" PRId64, expires_s) : alloc_string("");

    if (bytes_starts_with(signature, VERSION) &&
        base64_decode(bytes_slice(signature, strlen(VERSION), signature.len), &digest) &&
        digest.len == crypto_hash_sha256_BYTES)
        lease = find_signer(e2b, before, after, digest.data);
    if (lease && expires_s >= clock_wall_us() / 1000000)
        return lease;
    error_set(err, ERROR_FORBIDDEN, "the signature %s",
              lease ? "has expired" : "is not that of a sandbox, for this path and method");
    return NULL;
}
