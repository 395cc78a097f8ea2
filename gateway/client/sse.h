#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* Reads server-sent events from bytes that arrive in any pieces. */

/* Valid during the callback. Each member is followed by a NUL. */
struct sse_event {
    struct bytes name; /* empty if it has none */
    struct bytes id;   /* the same */
    struct bytes data;
};

/* Set the first three members, and zero the rest. */
struct sse_parser {
    size_t max_event_bytes;
    bool (*take)(const struct sse_event *event, void *context, struct error *err);
    void *context;

    struct buffer line, name, id, data;
    bool follows_return;
};

/* Fails with ERROR_TOO_LARGE past the limit, or as `take` did. Then it is only fit to be cleared.
 */
bool sse_feed(struct sse_parser *parser, struct bytes bytes, struct error *err);

/* Drops an unfinished event. */
void sse_clear(struct sse_parser *parser);
