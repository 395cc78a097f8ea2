#pragma once

#include <event2/event.h>

#include "protocol/jupyter/connection_file.h"

/* All the sockets to one run of a kernel, and the handshake that shows when they work. A PUB
 * socket drops what it sends before a subscription arrives, so nothing is sent for a client until
 * something has come through IOPub. */
struct kernel_sockets;

/* None may free the sockets. */
struct kernel_sockets_handlers {
    /* Once. `info` is the kernel_info_reply. */
    void (*on_ready)(struct message *info, void *context);

    /* kernel_sockets_send may now succeed. */
    void (*on_writable)(void *context);

    /* Everything but the answers to its own requests. */
    void (*on_message)(struct message *message, void *context);

    /* As in struct channel_socket_handlers. */
    void (*on_reject)(enum channel channel, struct message *headers, const struct error *err,
                      void *context);
    void (*on_loss)(enum channel channel, void *context);

    void (*on_heartbeat)(bool beating, void *context);
};

struct kernel_sockets *kernel_sockets_new(struct event_base *loop,
                                          const struct connection_file *connection,
                                          size_t max_message_bytes,
                                          const struct kernel_sockets_handlers *handlers,
                                          void *context);
void kernel_sockets_free(struct kernel_sockets *sockets);

/* As channel_socket_dial. Nothing happens until then. */
void kernel_sockets_dial(struct kernel_sockets *sockets, bool is_imminent);

/* Returns false if the message must wait for on_writable. */
bool kernel_sockets_send(struct kernel_sockets *sockets, const struct message *message);

/* Sends a request of our own on the control channel, and swallows the reply. */
bool kernel_sockets_command(struct kernel_sockets *sockets, const char *type, struct bytes content);

/* Sends an interrupt_request. So that it cannot hit a later cell, the shell then waits for the
 * reply, or a second at most. */
void kernel_sockets_interrupt(struct kernel_sockets *sockets);

void kernel_sockets_set_paused(struct kernel_sockets *sockets, bool paused);

/* Handles what has already arrived. */
void kernel_sockets_drain(struct kernel_sockets *sockets);
