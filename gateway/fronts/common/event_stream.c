#include "gateway/fronts/common/event_stream.h"

#include <stdlib.h>

#include "gateway/http/request.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/timer.h"

enum {
    MAX_CURSOR_DIGITS = 18
};

struct event_stream {
    struct http_stream *body;
    struct timer *keepalive;
    int64_t keepalive_ms;
    struct bytes keepalive_text;
    const struct http_stream_handlers *handlers;
    void *context;
    bool is_within_event;
};

static void on_writable(void *context)
{
    struct event_stream *stream = context;

    if (stream->handlers->on_writable)
        stream->handlers->on_writable(stream->context);
}

static void on_close(void *context)
{
    AUTO_FREE struct event_stream *stream = context;

    timer_free(stream->keepalive);
    stream->handlers->on_close(stream->context);
}

static void on_silence(void *context)
{
    struct event_stream *stream = context;

    if (http_stream_is_writable(stream->body) && !stream->is_within_event)
        http_stream_write(stream->body, stream->keepalive_text);
    timer_start(stream->keepalive, stream->keepalive_ms);
}

struct event_stream *event_stream_open(struct event_base *loop, struct http_request *request,
                                       int64_t keepalive_ms,
                                       const struct http_stream_handlers *handlers, void *context)
{
    struct event_framing framing = {"text/event-stream; charset=utf-8", BYTES(": keep-alive\n\n")};

    return event_stream_open_framed(loop, request, framing, keepalive_ms, handlers, context);
}

struct event_stream *event_stream_open_framed(struct event_base *loop, struct http_request *request,
                                              struct event_framing framing, int64_t keepalive_ms,
                                              const struct http_stream_handlers *handlers,
                                              void *context)
{
    static const struct http_stream_handlers own_handlers = {on_writable, on_close};
    struct event_stream *stream = alloc_zeroed(sizeof(*stream));

    http_response_header(request, "Cache-Control", "no-store");
    http_response_header(request, "X-Accel-Buffering", "no"); /* or nginx holds events back */
    *stream = (struct event_stream){
        .body = http_respond_stream(request, 200, framing.content_type, -1, &own_handlers, stream),
        .keepalive = timer_new(loop, on_silence, stream),
        .keepalive_ms = keepalive_ms,
        .keepalive_text = framing.keepalive,
        .handlers = handlers,
        .context = context,
    };
    timer_start(stream->keepalive, keepalive_ms);
    return stream;
}

void event_stream_set_handlers(struct event_stream *stream,
                               const struct http_stream_handlers *handlers, void *context)
{
    stream->handlers = handlers;
    stream->context = context;
}

bool event_stream_is_writable(const struct event_stream *stream)
{
    return http_stream_is_writable(stream->body);
}

static void add_data(struct buffer *text, struct bytes data)
{
    size_t start = 0;

    for (size_t at = 0; at < data.len; at++) {
        if (data.data[at] != '\n' && data.data[at] != '\r')
            continue;
        buffer_append(text, bytes_slice(data, start, at));
        buffer_add(text, "\ndata: ");
        at += bytes_starts_with(bytes_slice(data, at, data.len), "\r\n");
        start = at + 1;
    }
    if (start < data.len)
        buffer_append(text, bytes_slice(data, start, data.len));
}

void event_stream_send(struct event_stream *stream, const char *event, int64_t id,
                       struct bytes data)
{
    AUTO_FREE char *text = id != 0 ? alloc_format("%lld", (long long)id) : NULL;

    event_stream_send_at(stream, event, text, data);
}

void event_stream_send_at(struct event_stream *stream, const char *event, const char *id,
                          struct bytes data)
{
    AUTO_BUFFER struct buffer text = {0};

    if (event)
        buffer_format(&text, "event: %s\n", event);
    if (id)
        buffer_format(&text, "id: %s\n", id);
    buffer_add(&text, "data: ");
    add_data(&text, data);
    buffer_add(&text, "\n\n");
    event_stream_write(stream, buffer_bytes(&text));
}

void event_stream_send_piece(struct event_stream *stream, const char *event, struct bytes data,
                             bool is_last)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!stream->is_within_event)
        buffer_format(&text, "event: %s\ndata: ", event);
    add_data(&text, data);
    buffer_add(&text, is_last ? "\n\n" : "");
    stream->is_within_event = !is_last;
    event_stream_write(stream, buffer_bytes(&text));
}

void event_stream_write(struct event_stream *stream, struct bytes events)
{
    http_stream_write(stream->body, events);
    timer_start(stream->keepalive, stream->keepalive_ms);
}

void event_stream_end(struct event_stream *stream)
{
    if (!stream)
        return;
    http_stream_end(stream->body);
    timer_free(stream->keepalive);
    free(stream);
}

void event_stream_abort(struct event_stream *stream)
{
    if (stream)
        http_stream_abort(TAKE(stream->body));
    event_stream_end(stream);
}

const char *event_stream_last_id(const struct http_request *request, const char **source)
{
    /* A browser that reconnects repeats the URL, so the header is the newer of the two. */
    const char *header = http_request_header(request, "Last-Event-ID");
    bool has_header = header && *header;

    *source = has_header ? "Last-Event-ID" : "\"after\"";
    return has_header ? header : http_request_query(request, "after");
}

bool event_stream_cursor(const struct http_request *request, int64_t *after, struct error *err)
{
    const char *source;
    const char *text = event_stream_last_id(request, &source) ?: "0";
    size_t digits = strspn(text, "0123456789");

    if (digits == 0 || digits > MAX_CURSOR_DIGITS || text[digits] != '\0')
        return error_set(err, ERROR_INVALID, "%s must be the id of an event, a whole number",
                         source);
    *after = strtoll(text, NULL, 10);
    return true;
}
