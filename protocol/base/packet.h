#pragma once

#include <jansson.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"
#include "protocol/base/rights.h"

/* One JSON object, with descriptors, per datagram of a SOCK_SEQPACKET unix socket. */

enum {
    PACKET_MAX_BYTES = 128 * 1024
};

/* `rights` may be NULL; the caller keeps its descriptors. */
bool packet_send(int socket, const json_t *packet, const struct rights *rights, struct error *err);

/* Returns NULL on failure: `err->errnum` is then EAGAIN if nothing waits, and EPIPE if the peer
 * has gone. With NULL for `rights`, descriptors that arrive are closed. */
json_t *packet_receive(int socket, struct rights *rights, struct error *err);

/* The same without jansson, which init does not link. The second appends to the empty `text`. */
bool packet_send_text(int socket, struct bytes text, const struct rights *rights,
                      struct error *err);
bool packet_receive_text(int socket, struct buffer *text, struct rights *rights, struct error *err);
