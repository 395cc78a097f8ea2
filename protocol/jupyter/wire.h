#pragma once

#include <czmq.h>

#include "protocol/jupyter/message.h"

/* Jupyter messages as ZeroMQ frames: routing frames, a delimiter, a signature, and the parts.
 * The signature is an HMAC-SHA256 of the four JSON parts. An empty key turns it off. */

/* Without routing frames: the caller prepends any that it needs. */
zmsg_t *wire_encode(const struct message *message, const char *key);

/* Checks the signature, then reads the message. */
struct message *wire_decode(zmsg_t *frames, enum channel channel, const char *key,
                            struct error *err);

/* The header and parent alone, with empty content, for telling a client about a message that is
 * too large to pass on. Its signature is not checked. */
struct message *wire_decode_headers(zmsg_t *frames, enum channel channel, struct error *err);
