#pragma once

#include <stdint.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* What travels on the stream socket that comes with REQUEST_CALL_PORT or REQUEST_LIST_PORTS.
 *
 * For a call, the gateway writes one HTTP request, which the shim passes unread to the server in
 * the jail. The shim parses the response, and writes these frames: a head, any data, and then an
 * end. A failure may take the place of any, and nothing follows it. After a head of 101, both
 * directions carry a WebSocket's bytes. A list is one data frame, of ports as uint16_t.
 *
 * Either side may close the socket at any time, which ends the call. As in control.h, never
 * renumber anything. */

enum {
    PORT_MAX_CALLS = 256, /* at once, in one session */
    PORT_MAX_HEADERS = 100,
    PORT_MAX_HEAD_BYTES = 32 * 1024, /* of a response, with any interim ones before it */
    PORT_MAX_FRAME_BYTES = 64 * 1024,
};

/* What the shim must know of a request to read its response. */
enum port_request_kind {
    PORT_REQUEST_PLAIN = 0,
    PORT_REQUEST_HEAD = 1,
    PORT_REQUEST_UPGRADE = 2,
};

enum port_frame_type {
    PORT_FRAME_HEAD = 1, /* `code` is the status. Names and values alternate, each ending in NUL */
    PORT_FRAME_DATA = 2,
    PORT_FRAME_END = 3,
    PORT_FRAME_FAILURE = 4, /* `code` is an enum port_failure, and the body may say more */
};

enum port_failure {
    PORT_NOT_LISTENING = 1,
    PORT_RESERVED = 2, /* it is a kernel's, or the proxy's */
    PORT_BUSY = 3,
    PORT_BAD_RESPONSE = 4,
    PORT_SHIM_LOST = 5, /* never sent: the socket closed early, or broke these rules */
};

struct port_frame {
    uint16_t type;
    uint16_t code;
    int64_t length; /* in a head: of the response's whole body, or -1 */
    struct bytes body;
};

void port_frame_write(struct buffer *out, struct port_frame frame);
void port_frame_write_failure(struct buffer *out, enum port_failure failure, const char *detail);

/* Takes a frame from the front of `*input`, into which it then points. If that is incomplete, it
 * takes nothing and the frame's type is 0. */
bool port_frame_read(struct bytes *input, struct port_frame *frame, struct error *err);

/* Adds a head's names and values to `headers`, once it has checked that they and the status can be
 * written in HTTP as they are. */
bool port_frame_read_head(const struct port_frame *frame, struct string_list *headers,
                          struct error *err);
