#pragma once

#include "kernel-shim/tunnel/substreams.h"

/* One end of the byte stream that joins a relay to its guest. It carries the packets of
 * init/requests.h with their descriptors, and TCP connections. It knows nothing of what runs the
 * guest, and needs only the C library. The caller ignores SIGPIPE. */
struct tunnel;

/* All but the first are optional. */
struct tunnel_handlers {
    /* For TUNNEL_HELLO and what follows it in frame.h. */
    bool (*on_note)(const struct tunnel_frame *note, void *context, struct error *err);

    /* True if it has dealt with a packet from the peer, which then goes no further. */
    bool (*intercept)(struct bytes packet, void *context);

    /* May change a packet that is about to go to the peer. */
    void (*amend)(struct buffer *packet, void *context);

    /* In the guest: a note that it sends goes ahead of the data and packets that are about to. */
    void (*before_sending)(void *context);
};

/* Takes over `link`, which must not block. */
struct tunnel *tunnel_new(int link, bool is_in_guest, const struct tunnel_handlers *handlers,
                          void *context);
void tunnel_free(struct tunnel *tunnel);

/* Takes over the packet socket of the shim or of init, which must not block. */
void tunnel_use_packets(struct tunnel *tunnel, int socket);

void tunnel_send_note(struct tunnel *tunnel, enum tunnel_frame_type type, struct bytes body);

/* Accepts the connections that wait at `listener`, for the peer to continue to `port`. */
void tunnel_forward(struct tunnel *tunnel, int listener, uint16_t port);

/* In the guest: the master of a process's terminal, borrowed; or -1. */
int tunnel_terminal(const struct tunnel *tunnel, int64_t process);

/* Waits once, as poll does, for its own descriptors and `others`, and serves its own. False when
 * the link or the packet socket has closed, or the peer has broken the rules. */
bool tunnel_turn(struct tunnel *tunnel, struct pollfd *others, size_t count, int timeout_ms,
                 struct error *err);

/* Listens on 127.0.0.1 without blocking. Or -1. */
int tunnel_listen(uint16_t port);
