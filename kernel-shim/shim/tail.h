#pragma once

#include "protocol/base/buffer.h"

/* The last `limit` bytes of a text. Starts as {.limit = N}; free it by clearing `kept`. */
struct tail {
    size_t limit;
    size_t total; /* all that was ever added */
    struct buffer kept;
};

void tail_add(struct tail *tail, struct bytes text);

/* Starts on a whole character. */
struct bytes tail_bytes(const struct tail *tail);
