#include "gateway/server/tag.h"

#include <arpa/inet.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/base/alloc.h"

bool tag_name_is_valid(const char *name)
{
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");

    return len > 0 && len <= TAG_MAX_NAME_BYTES && name[len] == '\0';
}

uint32_t tag_of_name(const char *name)
{
    unsigned char digest[crypto_hash_sha256_BYTES];
    uint32_t first;

    crypto_hash_sha256(digest, (const unsigned char *)name, strlen(name));
    memcpy(&first, digest, sizeof(first));
    return ntohl(first);
}

bool tag_parse(const char *text, uint32_t *tag)
{
    if (!text || strspn(text, "0123456789abcdef") != TAG_DIGITS ||
        (text[TAG_DIGITS] != '-' && text[TAG_DIGITS] != '\0'))
        return false;
    *tag = (uint32_t)strtoul(text, NULL, 16);
    return true;
}

uint32_t tag_affinity(uint32_t tag, const char *key)
{
    AUTO_FREE char *pair = alloc_format("%08x%s", tag, key);

    return tag_of_name(pair);
}
