#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A node's tag is the first 32 bits of the SHA-256 of its name. Its ids start with the tag. */

enum {
    TAG_MAX_NAME_BYTES = 253,
    TAG_DIGITS = 8,
};

/* A valid name is safe in a header, a URL and a log. */
bool tag_name_is_valid(const char *name);

uint32_t tag_of_name(const char *name);

/* Reads an id, a cursor or a header that starts with a tag, and then ends or has a '-'. Accepts
 * NULL. */
bool tag_parse(const char *text, uint32_t *tag);

/* How much the node should be preferred for `key`. Every node works out the same order, and one
 * that comes or goes does not change that of the others. */
uint32_t tag_affinity(uint32_t tag, const char *key);
