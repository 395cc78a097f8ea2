#include "gateway/client/sse.h"

static void forget_event(struct sse_parser *parser)
{
    buffer_clear(&parser->name);
    buffer_clear(&parser->id);
    buffer_clear(&parser->data);
}

static bool end_event(struct sse_parser *parser, struct error *err)
{
    bool taken = true;

    if (parser->data.len > 0) {
        parser->data.data[--parser->data.len] = '\0'; /* the last line's break */

        struct sse_event event = {buffer_bytes(&parser->name), buffer_bytes(&parser->id),
                                  buffer_bytes(&parser->data)};
        taken = parser->take(&event, parser->context, err);
    }
    forget_event(parser);
    return taken;
}

/* A comment is a field with no name, so it is passed over like any that is unknown. */
static void read_field(struct sse_parser *parser, struct bytes line)
{
    const char *colon = memchr(line.data, ':', line.len);
    struct bytes key = bytes_slice(line, 0, colon ? (size_t)(colon - line.data) : line.len);
    struct bytes value = bytes_slice(line, key.len + (colon != NULL), line.len);

    if (bytes_starts_with(value, " "))
        value = bytes_slice(value, 1, value.len);
    if (bytes_is(key, "data")) {
        buffer_append(&parser->data, value);
        buffer_add(&parser->data, "\n");
    } else if (bytes_is(key, "event") || bytes_is(key, "id")) {
        struct buffer *field = bytes_is(key, "id") ? &parser->id : &parser->name;

        buffer_clear(field);
        buffer_append(field, value);
    }
}

static bool end_line(struct sse_parser *parser, struct error *err)
{
    if (parser->line.len == 0)
        return end_event(parser, err);
    read_field(parser, buffer_bytes(&parser->line));
    buffer_clear(&parser->line);
    return true;
}

bool sse_feed(struct sse_parser *parser, struct bytes bytes, struct error *err)
{
    for (size_t at = 0; at < bytes.len;) {
        size_t end = at;

        if (parser->follows_return && bytes.data[at] == '\n')
            end = ++at;
        while (end < bytes.len && bytes.data[end] != '\n' && bytes.data[end] != '\r')
            end++;
        if (parser->data.len + parser->line.len + (end - at) > parser->max_event_bytes) {
            return error_set(err, ERROR_TOO_LARGE, "an event is over %zu bytes",
                             parser->max_event_bytes);
        }
        buffer_append(&parser->line, bytes_slice(bytes, at, end));
        parser->follows_return = end < bytes.len && bytes.data[end] == '\r';
        if (end < bytes.len && !end_line(parser, err))
            return false;
        at = end + 1;
    }
    return true;
}

void sse_clear(struct sse_parser *parser)
{
    forget_event(parser);
    buffer_clear(&parser->line);
    parser->follows_return = false;
}
