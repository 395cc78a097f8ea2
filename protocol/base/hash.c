#include "protocol/base/hash.h"

#include <sodium.h>

uint64_t hash_bytes(struct bytes bytes)
{
    static const unsigned char key[crypto_shorthash_siphash24_KEYBYTES];
    uint64_t hash;

    crypto_shorthash_siphash24((unsigned char *)&hash, (const unsigned char *)bytes.data, bytes.len,
                               key);
    return hash;
}
