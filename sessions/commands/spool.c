#include "sessions/commands/spool.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"

/* Appends what fits, and returns the rest. */
static struct bytes fill(struct spool_part *part, struct bytes bytes)
{
    size_t len = MIN(bytes.len, part->limit - part->len);

    if (len == 0)
        return bytes;
    if (part->len + len > part->capacity) {
        part->capacity = MIN(part->limit, MAX(part->len + len, 2 * part->capacity));
        part->data = alloc_resize(part->data, part->capacity, 1);
    }
    memcpy(part->data + part->len, bytes.data, len);
    part->len += len;
    return bytes_slice(bytes, len, bytes.len);
}

static void add_to_tail(struct spool *spool, struct bytes bytes)
{
    for (bytes = fill(&spool->tail, bytes); bytes.len > 0;) {
        size_t len = MIN(bytes.len, spool->tail.len - spool->tail_first);

        assert(spool->tail.data); /* its limit is not 0, and it is full */
        memcpy(spool->tail.data + spool->tail_first, bytes.data, len);
        spool->tail_first = (spool->tail_first + len) % spool->tail.len;
        bytes = bytes_slice(bytes, len, bytes.len);
    }
}

void spool_add(struct spool *spool, struct bytes bytes)
{
    spool->total += bytes.len;
    add_to_tail(spool, fill(&spool->head, bytes));
}

void spool_skip_to(struct spool *spool, uint64_t offset)
{
    spool->head.limit = spool->head.len;
    spool->tail.len = spool->tail_first = 0;
    spool->total = offset;
}

static uint64_t tail_start(const struct spool *spool)
{
    return spool->total - spool->tail.len;
}

uint64_t spool_seek(const struct spool *spool, uint64_t offset)
{
    return offset < spool->head.len ? offset : MIN(MAX(offset, tail_start(spool)), spool->total);
}

/* The bytes from `offset` that lie together in memory. */
static struct bytes run_at(const struct spool *spool, uint64_t offset)
{
    if (offset < spool->head.len)
        return (struct bytes){spool->head.data + offset, spool->head.len - offset};
    if (offset < tail_start(spool) || offset >= spool->total)
        return BYTES("");

    size_t at = (spool->tail_first + (offset - tail_start(spool))) % spool->tail.len;
    return (struct bytes){spool->tail.data + at, MIN(spool->tail.len - at, spool->total - offset)};
}

void spool_copy(const struct spool *spool, uint64_t from, uint64_t to, struct buffer *out)
{
    for (struct bytes run; from < to && (run = run_at(spool, from)).len > 0; from += run.len)
        buffer_append(out, bytes_slice(run, 0, MIN(run.len, to - from)));
}

void spool_shrink(struct spool *spool, size_t head_limit, size_t tail_limit)
{
    struct spool smaller = {.head.limit = MIN(head_limit, spool->head.limit),
                            .tail.limit = MIN(tail_limit, spool->tail.limit),
                            .total = spool->total};

    if (smaller.head.limit == spool->head.limit && smaller.tail.limit == spool->tail.limit)
        return;
    if (spool->head.len > 0)
        fill(&smaller.head, run_at(spool, 0));

    uint64_t offset =
        spool_seek(spool, spool->total - MIN(smaller.tail.limit, spool->total - smaller.head.len));
    for (struct bytes run; (run = run_at(spool, offset)).len > 0; offset += run.len)
        add_to_tail(&smaller, run);
    spool_clear(spool);
    *spool = smaller;
}

size_t spool_memory_bytes(const struct spool *spool)
{
    return spool->head.capacity + spool->tail.capacity;
}

void spool_clear(struct spool *spool)
{
    free(spool->head.data);
    free(spool->tail.data);
    *spool = (struct spool){0};
}
