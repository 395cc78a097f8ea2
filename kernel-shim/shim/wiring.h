#pragma once

#include <event2/event.h>

#include "protocol/jupyter/connection_file.h"

/* All the sockets to one run of a kernel, and the handshake that shows when they work. A PUB
 * socket drops what it sends before a subscription arrives, so nothing is sent for a client until
 * something has come through IOPub. */
struct wiring;

/* None may free the wiring. */
struct wiring_handlers {
    /* Once. `info` is the kernel_info_reply. */
    void (*on_ready)(struct message *info, void *context);

    /* wiring_send may now succeed. */
    void (*on_writable)(void *context);

    /* Everything but the answers to the wiring's own requests. */
    void (*on_message)(struct message *message, void *context);

    /* As in struct line_handlers. */
    void (*on_reject)(enum channel channel, struct message *headers, const struct error *err,
                      void *context);
    void (*on_loss)(enum channel channel, void *context);

    void (*on_heartbeat)(bool beating, void *context);
};

struct wiring *wiring_new(struct event_base *loop, const struct connection_file *connection,
                          size_t max_message_bytes, const struct wiring_handlers *handlers,
                          void *context);
void wiring_free(struct wiring *wiring);

/* Returns false if the message must wait for on_writable. */
bool wiring_send(struct wiring *wiring, const struct message *message);

/* Sends a request of our own on the control channel, and swallows the reply. */
bool wiring_command(struct wiring *wiring, const char *type, struct bytes content);

void wiring_set_paused(struct wiring *wiring, bool paused);

/* Handles what has already arrived. */
void wiring_drain(struct wiring *wiring);
