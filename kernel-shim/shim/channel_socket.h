#pragma once

#include <event2/event.h>

#include "protocol/jupyter/connection_file.h"

/* One of a kernel's four message channels, signed on the way in and verified on the way out. */
struct channel_socket;

/* None may free the socket. */
struct channel_socket_handlers {
    void (*on_message)(struct message *message, void *context);

    /* A message was forged, malformed or too large. `headers` is what could be read of one that
     * was too large, and otherwise NULL. */
    void (*on_reject)(enum channel channel, struct message *headers, const struct error *err,
                      void *context);

    /* The connection broke and is back, without what was sent meanwhile. libzmq breaks it, giving
     * no reason, when a single frame is over the limit. */
    void (*on_loss)(enum channel channel, void *context);

    void (*on_writable)(void *context);
};

struct channel_socket *channel_socket_new(struct event_base *loop,
                                          const struct connection_file *connection,
                                          enum channel channel, size_t max_message_bytes,
                                          const struct channel_socket_handlers *handlers,
                                          void *context);
void channel_socket_free(struct channel_socket *sock);

/* Begins to connect, once. It tries more often if the kernel's listening `is_imminent`. */
void channel_socket_dial(struct channel_socket *sock, bool is_imminent);

/* True only while connected, and while the kernel keeps up. If not, on_writable follows. */
bool channel_socket_is_writable(struct channel_socket *sock);

/* Returns false if the socket is not writable. */
bool channel_socket_send(struct channel_socket *sock, const struct message *message);

void channel_socket_set_paused(struct channel_socket *sock, bool paused);

/* Handles what has already arrived. */
void channel_socket_drain(struct channel_socket *sock);

/* Ends the wait in which a stream of small outputs gathers, and handles those that are at
 * hand, so that they come before the prompt or reply that follows them. */
void channel_socket_wake(struct channel_socket *sock);
