#include "gateway/http/websocket.h"

#include <stdlib.h>

#include "gateway/http/stream.h"
#include "gateway/http/websocket_codec.h"
#include "gateway/http/websocket_handshake.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/base/utf8.h"

enum {
    EVENTS_PER_TURN = 64,
    CLOSE_DEADLINE_MS = 10000,
};

struct websocket {
    struct stream *stream; /* NULL once closed */
    struct websocket_codec *codec;
    struct event *ping_timer;
    const struct websocket_handlers *handlers;
    void *context;

    int running_callbacks; /* freeing waits for them */
    bool has_protocol;
    bool is_paused;
    bool owes_writable;
};

static void free_if_unused(struct websocket *socket)
{
    if (socket->stream || socket->running_callbacks > 0)
        return;
    websocket_codec_free(socket->codec);
    event_free(socket->ping_timer);
    free(socket);
}

static void write_frame_head(struct websocket *socket, enum websocket_opcode opcode, size_t len)
{
    struct websocket_frame_head head = websocket_codec_head(socket->codec, opcode, len);

    stream_write(socket->stream, (struct bytes){head.data, head.len});
}

static void flush(struct websocket *socket)
{
    stream_flush(socket->stream);
    if (!stream_is_writable(socket->stream))
        socket->owes_writable = true;
}

static void write_control(struct websocket *socket, enum websocket_opcode opcode,
                          struct bytes payload)
{
    write_frame_head(socket, opcode, payload.len);
    stream_write(socket->stream, payload);
}

/* Browsers reject a reason that is not UTF-8, so it is cut between characters. */
static void write_close(struct websocket *socket, uint16_t code, struct bytes reason)
{
    AUTO_BUFFER struct buffer payload = {0};

    if (code != 0)
        buffer_append(&payload, (struct bytes){(char[]){(char)(code >> 8), (char)code}, 2});
    while (code != 0 && reason.len > 0) {
        size_t len = utf8_char_len(reason);
        struct bytes character = len > 0 ? bytes_slice(reason, 0, len) : BYTES("?");

        if (payload.len + character.len > WEBSOCKET_MAX_CONTROL_BYTES)
            break;
        buffer_append(&payload, character);
        reason = bytes_slice(reason, character.len, reason.len);
    }
    write_control(socket, WEBSOCKET_CLOSE, buffer_bytes(&payload));
}

static void finish_stream(struct websocket *socket)
{
    stream_finish(TAKE(socket->stream), CLOSE_DEADLINE_MS);
}

static void handle_event(struct websocket *socket, const struct websocket_event *event)
{
    switch (event->opcode) {
    case WEBSOCKET_TEXT:
    case WEBSOCKET_BINARY:
        socket->handlers->on_message(event->payload, event->opcode == WEBSOCKET_BINARY,
                                     socket->context);
        break;
    case WEBSOCKET_PING:
        write_control(socket, WEBSOCKET_PONG, event->payload);
        break;
    case WEBSOCKET_PONG:
        break;
    case WEBSOCKET_CLOSE:
        if (event->payload.len > 0)
            log_info(NULL, "closed a WebSocket with %d: %s", event->close_code,
                     event->payload.data);
        write_close(socket, event->close_code, event->payload);
        finish_stream(socket);
        socket->handlers->on_close(socket->context);
        break;
    }
}

static bool next_event(struct websocket *socket, struct websocket_event *event)
{
    for (;;) {
        struct bytes input = stream_peek(socket->stream);
        size_t len = input.len;
        bool found = websocket_codec_read(socket->codec, &input, socket->is_paused, event);

        stream_consume(socket->stream, len - input.len);
        if (found || input.len == len)
            return found;
    }
}

/* Nothing is read while output is backed up, since pings and requests would add to it. */
static void read_events(struct websocket *socket)
{
    struct websocket_event event;

    for (int i = 0; i < EVENTS_PER_TURN; i++) {
        if (!stream_is_writable(socket->stream))
            return;
        if (!next_event(socket, &event)) {
            if (socket->is_paused ? stream_has_hung_up(socket->stream)
                                  : stream_is_exhausted(socket->stream)) {
                finish_stream(socket);
                socket->handlers->on_close(socket->context);
            }
            return;
        }
        handle_event(socket, &event);
        if (!socket->stream)
            return;
    }
    stream_wake(socket->stream);
}

static void on_change(void *context)
{
    struct websocket *socket = context;

    socket->running_callbacks++;
    /* Input goes first, or a sender that always has more would keep it from ever being read. */
    read_events(socket);
    if (socket->stream)
        flush(socket); /* this turn's pongs */
    if (socket->owes_writable && websocket_is_writable(socket)) {
        socket->owes_writable = false;
        if (socket->handlers->on_writable)
            socket->handlers->on_writable(socket->context);
    }
    socket->running_callbacks--;
    free_if_unused(socket);
}

static void on_gone(void *context)
{
    struct websocket *socket = context;

    socket->stream = NULL;
    socket->running_callbacks++;
    socket->handlers->on_close(socket->context);
    socket->running_callbacks--;
    free_if_unused(socket);
}

static void on_ping_due(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    if (!websocket_is_writable(context))
        return;
    write_control(context, WEBSOCKET_PING, BYTES(""));
    flush(context);
}

struct websocket *websocket_accept(struct http_request *request,
                                   const struct websocket_options *options)
{
    static const struct stream_handlers stream_handlers = {on_change, on_gone};
    bool has_protocol = websocket_handshake_offers(request, options->protocol);
    struct stream *stream = websocket_handshake(request, has_protocol ? options->protocol : NULL);

    if (!stream)
        return NULL;

    struct websocket *socket = alloc_zeroed(sizeof(*socket));
    struct timeval interval = clock_timeval(options->ping_interval_ms);

    *socket = (struct websocket){
        .stream = stream,
        .codec = websocket_codec_new(options->max_message_bytes),
        .ping_timer =
            alloc_check(event_new(stream_loop(stream), -1, EV_PERSIST, on_ping_due, socket)),
        .handlers = options->handlers,
        .context = options->context,
        .has_protocol = has_protocol,
        .owes_writable = !stream_is_writable(stream),
    };
    if (options->ping_interval_ms > 0)
        evtimer_add(socket->ping_timer, &interval);
    stream_set_handlers(stream, &stream_handlers, socket);
    stream_set_stall_timeout(stream, 0);
    stream_wake(stream); /* frames may have come with the request */
    return socket;
}

bool websocket_has_protocol(const struct websocket *socket)
{
    return socket->has_protocol;
}

bool websocket_is_writable(const struct websocket *socket)
{
    return socket->stream && stream_is_writable(socket->stream);
}

void websocket_send(struct websocket *socket, bool binary, const struct bytes *parts,
                    size_t part_count, void (*release)(void *owner), void *owner)
{
    size_t len = 0;

    if (!socket->stream) {
        if (release)
            release(owner);
        return;
    }
    for (size_t i = 0; i < part_count; i++)
        len += parts[i].len;
    write_frame_head(socket, binary ? WEBSOCKET_BINARY : WEBSOCKET_TEXT, len);
    stream_lend(socket->stream, parts, part_count, release, owner);
    flush(socket);
}

void websocket_pause(struct websocket *socket)
{
    socket->is_paused = true;
}

void websocket_resume(struct websocket *socket)
{
    if (socket->is_paused && socket->stream)
        stream_wake(socket->stream);
    socket->is_paused = false;
}

void websocket_close(struct websocket *socket, uint16_t code, const char *reason)
{
    if (!socket || !socket->stream)
        return;
    write_close(socket, code, bytes_of(reason ?: ""));
    finish_stream(socket);
    free_if_unused(socket);
}
