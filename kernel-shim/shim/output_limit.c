#include "kernel-shim/shim/output_limit.h"

#include <sys/param.h>

#include "protocol/base/json_raw.h"
#include "protocol/base/utf8.h"

#define MAX_TAIL_BYTES (32 * KIB)

static const char *const stream_names[] = {"stdout", "stderr"};

static void deliver_new(const struct output_sink *sink, struct message *message)
{
    sink->deliver(message, sink->context);
    message_release(message);
}

void output_limit_pass(struct output_limit *limit, size_t max_bytes, struct message *stream,
                       const struct output_sink *sink)
{
    size_t index = json_raw_says(message_field(stream, PART_CONTENT, "name"), "stderr");
    struct stream_use *use = &limit->streams[index];
    struct bytes parent = stream->parts[PART_PARENT];
    AUTO_BUFFER struct buffer decoded = {0};

    json_raw_decode(message_field(stream, PART_CONTENT, "text"), &decoded);

    struct bytes text = buffer_bytes(&decoded);
    if (use->held.total > 0) {
        tail_add(&use->held, text);
        return;
    }

    size_t fits = utf8_boundary(text, max_bytes - MIN(use->passed, max_bytes));
    use->passed += fits;
    if (fits == text.len) {
        sink->deliver(stream, sink->context);
        return;
    }
    if (fits > 0) {
        deliver_new(sink, compose_stream(sink->author, parent, stream_names[index],
                                         bytes_slice(text, 0, fits)));
    }
    deliver_new(sink, compose_notice(sink->author, parent,
                                     "This cell's %s has reached the limit of %zu bytes "
                                     "(output_bytes). Its end will follow when the cell finishes.",
                                     stream_names[index], max_bytes));
    use->held.limit = MIN(MAX_TAIL_BYTES, max_bytes);
    tail_add(&use->held, bytes_slice(text, fits, text.len));
}

void output_limit_finish(struct output_limit *limit, struct bytes request_header,
                         const struct output_sink *sink)
{
    for (size_t i = 0; i < ARRAY_LEN(limit->streams); i++) {
        const struct tail *held = &limit->streams[i].held;
        struct bytes end = tail_bytes(held);

        if (held->total > end.len) {
            deliver_new(sink, compose_mark(compose_notice(sink->author, request_header,
                                                          "%zu bytes of %s were left out.",
                                                          held->total - end.len, stream_names[i]),
                                           MARK_LEFT_OUT));
        }
        if (end.len > 0)
            deliver_new(sink, compose_stream(sink->author, request_header, stream_names[i], end));
    }
    output_limit_clear(limit);
}

void output_limit_clear(struct output_limit *limit)
{
    for (size_t i = 0; i < ARRAY_LEN(limit->streams); i++)
        buffer_clear(&limit->streams[i].held.kept);
    *limit = (struct output_limit){0};
}
