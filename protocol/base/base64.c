#include "protocol/base/base64.h"

#include <openssl/evp.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"

enum {
    CHUNK = 3072 /* a multiple of 3, so that only the last is padded */
};

void base64_encode(struct bytes bytes, struct buffer *out)
{
    unsigned char text[CHUNK / 3 * 4 + 1];

    for (size_t at = 0; at < bytes.len; at += CHUNK) {
        int len = EVP_EncodeBlock(text, (const unsigned char *)bytes.data + at,
                                  (int)MIN(bytes.len - at, CHUNK));

        buffer_append(out, (struct bytes){(char *)text, (size_t)len});
    }
}

bool base64_decode(struct bytes text, struct buffer *out)
{
    /* OpenSSL would take a hyphen for the end of a PEM block, and stop without complaint. */
    if (text.len > 0 && memchr(text.data, '-', text.len))
        return false;

    EVP_ENCODE_CTX *decoder = alloc_check(EVP_ENCODE_CTX_new());
    unsigned char decoded[CHUNK];
    int len = 0;
    bool ok = true;

    EVP_DecodeInit(decoder);
    for (size_t at = 0; ok && at < text.len; at += CHUNK) {
        ok = EVP_DecodeUpdate(decoder, decoded, &len, (const unsigned char *)text.data + at,
                              (int)MIN(text.len - at, CHUNK)) >= 0;
        buffer_append(out, (struct bytes){(char *)decoded, (size_t)len});
    }
    ok = ok && EVP_DecodeFinal(decoder, decoded, &len) > 0;
    if (ok)
        buffer_append(out, (struct bytes){(char *)decoded, (size_t)len});
    EVP_ENCODE_CTX_free(decoder);
    return ok;
}
