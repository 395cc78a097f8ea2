#pragma once

#include <event2/event.h>
#include <stdint.h>

#include "protocol/base/blob.h"
#include "protocol/base/rights.h"

/* Length-prefixed frames and descriptors on a unix stream socket: what joins the gateway to a
 * shim. control.h says what the frames mean. */
struct link;

/* On the socket, a frame is these 32 bytes in the host's order, and then its body. */
struct frame_header {
    uint32_t body_len;
    uint16_t type;
    uint16_t fd_count;
    uint32_t target;
    uint32_t argument;
    uint64_t number;
    uint64_t client;
};

struct frame {
    struct frame_header header; /* the link fills in body_len and fd_count */
    struct blob *body;          /* may be NULL when sending */
};

/* Either may free the link. */
struct link_handlers {
    /* Borrows the frame. Descriptors not taken from `rights` are closed afterwards. */
    void (*on_frame)(const struct frame *frame, struct rights *rights, void *context);

    /* The peer has gone (`problem` is NULL) or broke the rules. Nothing follows. */
    void (*on_close)(const char *problem, void *context);
};

/* Takes over `socket`, which must not block. */
struct link *link_new(struct event_base *loop, int socket, size_t max_body_bytes,
                      const struct link_handlers *handlers, void *context);
void link_free(struct link *link);

/* Queues a frame, and takes over the descriptors in `rights`, which may be NULL. Frames queued in
 * one turn of the loop leave in one write. The caller bounds the queue; see link_backlog. */
void link_send(struct link *link, const struct frame *frame, struct rights *rights);

/* Writes what the socket takes now, without waiting for the end of the turn. */
void link_flush(struct link *link);

/* Bytes queued and not yet written. */
size_t link_backlog(const struct link *link);

/* Queued frames whose descriptors have yet to leave. */
size_t link_rights_backlog(const struct link *link);
