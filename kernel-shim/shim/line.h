#pragma once

#include <event2/event.h>

#include "protocol/jupyter/connection_file.h"

/* One of a kernel's four message channels, signed on the way in and verified on the way out. */
struct line;

/* None may free the line. */
struct line_handlers {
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

struct line *line_new(struct event_base *loop, const struct connection_file *connection,
                      enum channel channel, size_t max_message_bytes,
                      const struct line_handlers *handlers, void *context);
void line_free(struct line *line);

/* True only while connected, and while the kernel keeps up. If not, on_writable follows. */
bool line_is_writable(struct line *line);

/* Returns false if the line is not writable. */
bool line_send(struct line *line, const struct message *message);

void line_set_paused(struct line *line, bool paused);

/* Handles what has already arrived. */
void line_drain(struct line *line);

/* Ends the wait in which a stream of small outputs gathers, and handles those that are at
 * hand, so that they come before the prompt or reply that follows them. */
void line_wake(struct line *line);
