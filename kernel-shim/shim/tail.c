#include "kernel-shim/shim/tail.h"

#include "protocol/base/utf8.h"

static struct bytes last(struct bytes text, size_t limit)
{
    size_t start = text.len > limit ? utf8_boundary(text, text.len - limit) : 0;

    return bytes_slice(text, start, text.len);
}

void tail_add(struct tail *tail, struct bytes text)
{
    tail->total += text.len;
    buffer_append(&tail->kept, last(text, tail->limit));

    /* Trimming only at twice the limit keeps many small additions cheap. */
    if (tail->kept.len > 2 * tail->limit)
        buffer_drop(&tail->kept, tail->kept.len - tail_bytes(tail).len);
}

struct bytes tail_bytes(const struct tail *tail)
{
    return last(buffer_bytes(&tail->kept), tail->limit);
}
