#pragma once

#include <llhttp.h>

#include "protocol/ipc/port_frames.h"

/* Turns the response of a server in the jail into frames for the gateway. It does no I/O. */
struct port_response {
    llhttp_t parser;
    enum port_request_kind request;
    enum {
        RESPONSE_HEAD,
        RESPONSE_BODY,
        RESPONSE_UPGRADED,
        RESPONSE_OVER, /* an end or a failure has been written */
    } phase;
    size_t head_bytes;
    size_t header_count;
    struct buffer headers; /* as in a frame */
    struct buffer body;    /* of the present input */
    bool ends_at_close;
    bool is_complete;
};

/* `response` must not move afterwards. */
void port_response_init(struct port_response *response, enum port_request_kind request);
void port_response_clear(struct port_response *response);

/* Appends frames to `out`. `input` holds PORT_MAX_FRAME_BYTES at most. */
void port_response_feed(struct port_response *response, struct bytes input, struct buffer *out);

/* The server has closed the connection, or reset it. The response is then over. */
void port_response_finish(struct port_response *response, bool was_reset, struct buffer *out);
