#pragma once

#include "kernel-shim/tunnel/substream.h"

/* The substreams at one end of a tunnel, and how descriptors become them and come back. Each
 * function appends the frames that it causes to `out`. */

enum {
    SUBSTREAMS_MAX = 2048 /* one more is closed at once */
};

struct substreams {
    TAILQ_HEAD(, substream) all;
    size_t count;
    bool is_in_guest;
    uint32_t last_id; /* the guest's are even, and the host's odd */
};

void substreams_init(struct substreams *substreams, bool is_in_guest);
void substreams_clear(struct substreams *substreams);

struct substream *substreams_find(const struct substreams *substreams, uint32_t id);

/* Frees those that are over. */
void substreams_sweep(struct substreams *substreams);

/* Takes over a descriptor that came with a packet. Returns the id that stands for it, or 0. */
uint32_t substreams_export(struct substreams *substreams, int fd, struct buffer *out);

/* The descriptor for an id that the peer's substreams_export returned, or -1. */
int substreams_import(struct substreams *substreams, uint32_t id);

/* Takes over a TCP connection, which the peer continues to `port` on its own loopback. The host
 * continues none but to the proxy's port. */
void substreams_forward(struct substreams *substreams, int connection, uint16_t port,
                        struct buffer *out);

/* For TUNNEL_OPEN. False if the peer broke the rules. */
bool substreams_accept(struct substreams *substreams, const struct tunnel_frame *frame,
                       struct buffer *out, struct error *err);
