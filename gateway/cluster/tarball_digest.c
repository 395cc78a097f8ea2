#include "gateway/cluster/tarball_digest.h"

#include <openssl/evp.h>
#include <sodium.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"

void tarball_digest_add(struct tarball_digest *digest, struct bytes bytes)
{
    if (!digest->state) {
        digest->state = alloc_check(EVP_MD_CTX_new());
        if (!EVP_DigestInit_ex(digest->state, EVP_sha256(), NULL))
            abort();
    }
    EVP_DigestUpdate(digest->state, bytes.data, bytes.len);
}

void tarball_digest_end(struct tarball_digest *digest)
{
    unsigned char sum[sizeof(digest->text) / 2];

    if (digest->state && EVP_DigestFinal_ex(digest->state, sum, NULL))
        sodium_bin2hex(digest->text, sizeof(digest->text), sum, sizeof(sum));
    EVP_MD_CTX_free(TAKE(digest->state));
}
