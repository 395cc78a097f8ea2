#pragma once

#include <stdint.h>

#include "protocol/base/buffer.h"

/* The first and the last bytes of an endless stream, addressed by their offsets in it. Memory is
 * taken as they come. Starts as {.head.limit = M, .tail.limit = N}, where N is not 0. */
struct spool {
    struct spool_part {
        size_t limit;
        char *data;
        size_t len;
        size_t capacity;
    } head, tail;
    size_t tail_first; /* the tail is a ring, and this is where its oldest byte lies */
    uint64_t total;
};

void spool_add(struct spool *spool, struct bytes bytes);

/* Makes a gap from the total up to `offset`, which is beyond it. The tail goes too. */
void spool_skip_to(struct spool *spool, uint64_t offset);

/* The first offset at or after `offset` that is kept, or else the total. */
uint64_t spool_seek(const struct spool *spool, uint64_t offset);

/* Appends what lies from `from` to `to`, or to the gap if that comes first. */
void spool_copy(const struct spool *spool, uint64_t from, uint64_t to, struct buffer *out);

/* Lowers the limits, and gives back memory. */
void spool_shrink(struct spool *spool, size_t head_limit, size_t tail_limit);

size_t spool_memory_bytes(const struct spool *spool);
void spool_clear(struct spool *spool);
