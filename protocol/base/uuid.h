#pragma once

#include <stdbool.h>
#include <stdint.h>

struct uuid {
    char text[37];
};

/* A random version 4 UUID in lower case. */
struct uuid uuid_new(void);

/* From now on, every UUID of this process has `tag` as its first group, which leaves 90 random
 * bits. Call it before any thread starts. */
void uuid_set_tag(uint32_t tag);

/* Copies as much of `text` as fits, without checking it. */
struct uuid uuid_of(const char *text);

bool uuid_is_valid(const char *text);
