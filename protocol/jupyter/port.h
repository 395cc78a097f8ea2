#pragma once

#include <czmq.h>
#include <event2/event.h>

/* A ZeroMQ socket on the event loop. It never blocks. */
struct port;

struct port_handlers {
    /* Borrows `frames`. Neither handler may free the port. */
    void (*on_frames)(zmsg_t *frames, void *context);

    /* Optional: a port that was not writable has become so. */
    void (*on_writable)(void *context);
};

/* Call once before the first port. It keeps czmq away from our signals. */
void port_init_library(void);

/* `type` is ZMQ_DEALER or the like. */
struct port *port_new(struct event_base *loop, int type, const struct port_handlers *handlers,
                      void *context);
void port_free(struct port *port);

/* For setting options, binding and connecting. Send through port_send. */
zsock_t *port_socket(struct port *port);

/* Call this after using that socket, once the loop has turned since port_new. */
void port_review(struct port *port);

/* If not, on_writable follows when it is. */
bool port_is_writable(struct port *port);

/* Consumes `*frames`. Returns false, dropping them, if the port is not writable. */
bool port_send(struct port *port, zmsg_t **frames);

/* Stops and resumes on_frames. */
void port_set_paused(struct port *port, bool paused);

/* Handles what has already arrived, up to one batch, without waiting for the loop. */
void port_drain(struct port *port);

/* Whether a steady stream of small messages may wait a few milliseconds, to be read together.
 * Refusing also ends a wait that is under way. */
void port_allow_naps(struct port *port, bool allowed);
bool port_is_napping(const struct port *port);
