#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/base/bytes.h"

/* The server's end of a WebSocket. No function here calls a handler, and each may be called from
 * within one. */
struct websocket;
struct http_request;

struct websocket_handlers {
    /* A whole message, borrowed for the call. Text is not checked to be UTF-8, because
     * jupyter_server forwards binary messages in text frames. */
    void (*on_message)(struct bytes message, bool binary, void *context);

    /* Everything sent so far has nearly left: websocket_is_writable has turned true. */
    void (*on_writable)(void *context);

    /* The peer closed, vanished or broke the protocol. The socket is gone once this returns. */
    void (*on_close)(void *context);
};

struct websocket_options {
    const char *protocol;     /* selected if the client offers it; may be NULL */
    size_t max_message_bytes; /* a larger message closes the socket with 1009 and the limit */
    int64_t ping_interval_ms; /* a peer that never answers is kept: it may just not be reading */
    const struct websocket_handlers *handlers;
    void *context;
};

/* Ends the request either way. Returns NULL after answering with an error if the request is not
 * a valid upgrade. */
struct websocket *websocket_accept(struct http_request *request,
                                   const struct websocket_options *options);

bool websocket_has_protocol(const struct websocket *socket);

/* False while enough is waiting to be written. Senders should then wait for on_writable.
 * Meanwhile nothing is read from the peer. */
bool websocket_is_writable(const struct websocket *socket);

/* Queues one message, made of `parts` in order. The array is copied. The bytes must stay valid
 * until `release(owner)` is called, which may happen before this returns. `release` may be
 * NULL, and must not use the socket. */
void websocket_send(struct websocket *socket, bool binary, const struct bytes *parts,
                    size_t part_count, void (*release)(void *owner), void *owner);

/* Stops and resumes on_message, for back-pressure. A peer that leaves meanwhile is noticed. */
void websocket_pause(struct websocket *socket);
void websocket_resume(struct websocket *socket);

/* Gives the socket up: no handler runs again. What is queued and the close frame are still sent,
 * for a bounded time. Jupyter clients reconnect after any code but 1000 and 1001. */
void websocket_close(struct websocket *socket, uint16_t code, const char *reason);
