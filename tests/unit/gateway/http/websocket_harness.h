#pragma once

/* A server that echoes WebSocket messages, and a client's frames, written without wslay. */

#include "gateway/http/websocket.h"
#include "tests/unit/gateway/http/http_harness.h"

#define REQUEST_LINE "GET /channels HTTP/1.1\r\nHost: test\r\n"
#define UPGRADE "Connection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n"
#define KEY "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n" /* RFC 6455's example */
#define VERSION "Sec-WebSocket-Version: 13\r\n"
#define HANDSHAKE REQUEST_LINE UPGRADE KEY VERSION "\r\n"

/* A frame's first byte. */
enum {
    CONTINUATION = 0x00,
    FIN = 0x80,
    TEXT = FIN | 0x1,
    BINARY = FIN | 0x2,
    CLOSE = FIN | 0x8,
    PING = FIN | 0x9,
    PONG = FIN | 0xa,
};

static struct endpoint {
    struct websocket_options options;
    struct websocket *socket;
    size_t messages, writables, closes, releases;
} served;

static inline void count_release(void *owner)
{
    free(owner);
    served.releases++;
}

/* Three messages are commands. */
static inline void on_message(struct bytes message, bool binary, void *context)
{
    (void)context;
    served.messages++;
    if (bytes_is(message, "pause")) {
        websocket_pause(served.socket);
    } else if (bytes_is(message, "close")) {
        websocket_close(TAKE(served.socket), 4000, "as asked");
    } else if (bytes_is(message, "stop")) {
        stop_server(NULL);
    } else {
        struct buffer copy = {0};

        buffer_append(&copy, message);
        websocket_send(served.socket, binary, &(struct bytes){copy.data, copy.len}, 1,
                       count_release, copy.data);
    }
}

static inline void on_writable(void *context)
{
    (void)context;
    assert_true(websocket_is_writable(served.socket));
    served.writables++;
}

static inline void on_close(void *context)
{
    (void)context;
    /* The socket is still there, and using it is harmless. */
    websocket_send(served.socket, false, &BYTES("too late"), 1, free, alloc_string("owner"));
    websocket_resume(served.socket);
    websocket_close(TAKE(served.socket), 1011, "too late");
    served.closes++;
}

static inline void upgrade(struct http_request *request, void *context)
{
    (void)context;
    served.socket = websocket_accept(request, &served.options);
}

static inline void serve_websockets(size_t max_message_bytes)
{
    static const struct websocket_handlers handlers = {on_message, on_writable, on_close};

    start_server((struct http_server_options){.on_request = upgrade, .idle_timeout_ms = 20});
    served = (struct endpoint){
        .options = {.protocol = "v1",
                    .max_message_bytes = max_message_bytes,
                    .handlers = &handlers},
    };
}

static inline struct client client_upgrade(void)
{
    struct client client = client_connect();

    client_say(&client, HANDSHAKE);

    REPLY reply = client_read_head(&client);

    assert_int_equal(reply.status, 101);
    return client;
}

static inline void add_frame_head(struct buffer *out, int first, int mask_bit, size_t len)
{
    size_t extra = len < 126 ? 0 : len < 65536 ? 2 : 8;
    char head[10] = {(char)first, (char)(mask_bit | (extra == 0   ? (int)len
                                                     : extra == 2 ? 126
                                                                  : 127))};

    for (size_t i = 0; i < extra; i++)
        head[2 + i] = (char)(len >> (8 * (extra - 1 - i)));
    buffer_append(out, (struct bytes){head, 2 + extra});
}

static inline void add_frame(struct buffer *out, int first, struct bytes payload)
{
    static const char mask[] = "\x12\x34\x56\x78";

    add_frame_head(out, first, 0x80, payload.len);
    buffer_add(out, mask);
    buffer_append(out, payload);
    for (size_t i = 0, start = out->len - payload.len; i < payload.len; i++)
        out->data[start + i] = (char)(out->data[start + i] ^ mask[i % 4]);
}

static inline void client_send_frame(struct client *client, int first, struct bytes payload)
{
    AUTO_BUFFER struct buffer frame = {0};

    add_frame(&frame, first, payload);
    client_send(client, buffer_bytes(&frame));
}

static inline void client_expect_bytes(struct client *client, struct bytes expected)
{
    WAIT_UNTIL(client_poll(client).len >= expected.len || client->ended);
    assert_in_range(client->input.len, expected.len, SIZE_MAX);
    assert_true(bytes_equal(bytes_slice(buffer_bytes(&client->input), 0, expected.len), expected));
    buffer_drop(&client->input, expected.len);
}

static inline void client_expect_frame(struct client *client, int first, struct bytes payload)
{
    AUTO_BUFFER struct buffer head = {0};

    add_frame_head(&head, first, 0, payload.len);
    client_expect_bytes(client, buffer_bytes(&head));
    client_expect_bytes(client, payload);
}

/* The close frame must be the last thing sent. */
static inline void client_expect_close(struct client *client, int code, const char *cause)
{
    WAIT_UNTIL((client_poll(client), client->ended));

    const unsigned char *frame = (const unsigned char *)buffer_bytes(&client->input).data;

    assert_in_range(client->input.len, 4, 127);
    assert_int_equal(frame[0], CLOSE);
    assert_int_equal(frame[1], client->input.len - 2);
    assert_contains(client->input.data + 4, cause);
    assert_int_equal(frame[2] << 8 | frame[3], code);
    assert_false(client->was_reset);
}
