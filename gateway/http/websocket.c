#include "gateway/http/websocket.h"

#include <stdlib.h>

#include "gateway/http/socket.h"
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
    GATHERED_BYTES = 64 * 1024,
};

struct websocket {
    struct socket *socket; /* NULL once closed */
    struct websocket_codec *codec;
    struct event *ping_timer;
    struct event *turn_end;
    size_t turn_bytes; /* sent in this turn of the loop */
    const struct websocket_handlers *handlers;
    void *context;

    int running_callbacks; /* freeing waits for them */
    bool has_protocol;
    bool is_paused;
    bool owes_writable;
};

static void free_if_unused(struct websocket *websocket)
{
    if (websocket->socket || websocket->running_callbacks > 0)
        return;
    websocket_codec_free(websocket->codec);
    event_free(websocket->ping_timer);
    event_free(websocket->turn_end);
    free(websocket);
}

static void write_frame_head(struct websocket *websocket, enum websocket_opcode opcode, size_t len)
{
    struct websocket_frame_head head = websocket_codec_head(websocket->codec, opcode, len);

    socket_write(websocket->socket, (struct bytes){head.data, head.len});
}

static void flush(struct websocket *websocket)
{
    socket_flush(websocket->socket);
    if (!socket_is_writable(websocket->socket))
        websocket->owes_writable = true;
}

static void write_control(struct websocket *websocket, enum websocket_opcode opcode,
                          struct bytes payload)
{
    write_frame_head(websocket, opcode, payload.len);
    socket_write(websocket->socket, payload);
}

/* Browsers reject a reason that is not UTF-8, so it is cut between characters. */
static void write_close(struct websocket *websocket, uint16_t code, struct bytes reason)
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
    write_control(websocket, WEBSOCKET_CLOSE, buffer_bytes(&payload));
}

static void finish_stream(struct websocket *websocket)
{
    socket_finish(TAKE(websocket->socket), CLOSE_DEADLINE_MS);
}

static void handle_event(struct websocket *websocket, const struct websocket_event *event)
{
    switch (event->opcode) {
    case WEBSOCKET_TEXT:
    case WEBSOCKET_BINARY:
        websocket->handlers->on_message(event->payload, event->opcode == WEBSOCKET_BINARY,
                                        websocket->context);
        break;
    case WEBSOCKET_PING:
        write_control(websocket, WEBSOCKET_PONG, event->payload);
        break;
    case WEBSOCKET_PONG:
        break;
    case WEBSOCKET_CLOSE:
        if (event->payload.len > 0)
            log_info(NULL, "closed a WebSocket with %d: %s", event->close_code,
                     event->payload.data);
        write_close(websocket, event->close_code, event->payload);
        finish_stream(websocket);
        websocket->handlers->on_close(websocket->context);
        break;
    }
}

static bool next_event(struct websocket *websocket, struct websocket_event *event)
{
    for (;;) {
        struct bytes input = socket_peek(websocket->socket);
        size_t len = input.len;
        bool found = websocket_codec_read(websocket->codec, &input, websocket->is_paused, event);

        socket_consume(websocket->socket, len - input.len);
        if (found || input.len == len)
            return found;
    }
}

/* Nothing is read while output is backed up, since pings and requests would add to it. */
static void read_events(struct websocket *websocket)
{
    struct websocket_event event;

    for (int i = 0; i < EVENTS_PER_TURN; i++) {
        if (!socket_is_writable(websocket->socket))
            return;
        if (!next_event(websocket, &event)) {
            if (websocket->is_paused ? socket_has_hung_up(websocket->socket)
                                     : socket_is_exhausted(websocket->socket)) {
                finish_stream(websocket);
                websocket->handlers->on_close(websocket->context);
            }
            return;
        }
        handle_event(websocket, &event);
        if (!websocket->socket)
            return;
    }
    socket_wake(websocket->socket);
}

static void on_change(void *context)
{
    struct websocket *websocket = context;

    websocket->running_callbacks++;
    /* Input goes first, or a sender that always has more would keep it from ever being read. */
    read_events(websocket);
    if (websocket->socket)
        flush(websocket); /* this turn's pongs */
    if (websocket->owes_writable && websocket_is_writable(websocket)) {
        websocket->owes_writable = false;
        if (websocket->handlers->on_writable)
            websocket->handlers->on_writable(websocket->context);
    }
    websocket->running_callbacks--;
    free_if_unused(websocket);
}

static void on_gone(void *context)
{
    struct websocket *websocket = context;

    websocket->socket = NULL;
    websocket->running_callbacks++;
    websocket->handlers->on_close(websocket->context);
    websocket->running_callbacks--;
    free_if_unused(websocket);
}

static void on_ping_due(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    if (!websocket_is_writable(context))
        return;
    write_control(context, WEBSOCKET_PING, BYTES(""));
    flush(context);
}

static void on_turn_end(evutil_socket_t unused, short what, void *context)
{
    struct websocket *websocket = context;

    (void)unused, (void)what;
    websocket->turn_bytes = 0;
    if (websocket->socket)
        flush(websocket);
}

struct websocket *websocket_accept(struct http_request *request,
                                   const struct websocket_options *options)
{
    static const struct socket_handlers socket_handlers = {on_change, on_gone};
    bool has_protocol = websocket_handshake_offers(request, options->protocol);
    struct socket *socket = websocket_handshake(request, has_protocol ? options->protocol : NULL);

    if (!socket)
        return NULL;

    struct websocket *websocket = alloc_zeroed(sizeof(*websocket));
    struct timeval interval = clock_timeval(options->ping_interval_ms);

    *websocket = (struct websocket){
        .socket = socket,
        .codec = websocket_codec_new(options->max_message_bytes),
        .ping_timer =
            alloc_check(event_new(socket_loop(socket), -1, EV_PERSIST, on_ping_due, websocket)),
        .turn_end = alloc_check(event_new(socket_loop(socket), -1, 0, on_turn_end, websocket)),
        .handlers = options->handlers,
        .context = options->context,
        .has_protocol = has_protocol,
        .owes_writable = !socket_is_writable(socket),
    };
    if (options->ping_interval_ms > 0)
        evtimer_add(websocket->ping_timer, &interval);
    socket_set_handlers(socket, &socket_handlers, websocket);
    socket_set_stall_timeout(socket, 0);
    socket_wake(socket); /* frames may have come with the request */
    return websocket;
}

bool websocket_has_protocol(const struct websocket *websocket)
{
    return websocket->has_protocol;
}

bool websocket_is_writable(const struct websocket *websocket)
{
    return websocket->socket && socket_is_writable(websocket->socket);
}

void websocket_send(struct websocket *websocket, bool binary, const struct bytes *parts,
                    size_t part_count, void (*release)(void *owner), void *owner)
{
    size_t len = 0;

    if (!websocket->socket) {
        if (release)
            release(owner);
        return;
    }
    for (size_t i = 0; i < part_count; i++)
        len += parts[i].len;
    write_frame_head(websocket, binary ? WEBSOCKET_BINARY : WEBSOCKET_TEXT, len);
    socket_lend(websocket->socket, parts, part_count, release, owner);

    /* The first message of a turn leaves at once, and small ones behind it share a write. */
    if (websocket->turn_bytes == 0 || websocket->turn_bytes + len > GATHERED_BYTES)
        flush(websocket);
    websocket->turn_bytes += len;
    event_active(websocket->turn_end, EV_WRITE, 0);
}

void websocket_pause(struct websocket *websocket)
{
    websocket->is_paused = true;
}

void websocket_resume(struct websocket *websocket)
{
    if (websocket->is_paused && websocket->socket)
        socket_wake(websocket->socket);
    websocket->is_paused = false;
}

void websocket_close(struct websocket *websocket, uint16_t code, const char *reason)
{
    if (!websocket || !websocket->socket)
        return;
    write_close(websocket, code, bytes_of(reason ?: ""));
    finish_stream(websocket);
    free_if_unused(websocket);
}
