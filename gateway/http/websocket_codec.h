#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/base/bytes.h"

#define WEBSOCKET_MAX_CONTROL_BYTES 125

/* A server's WebSocket frames, to and from bytes. It does no I/O. */
struct websocket_codec;

enum websocket_opcode {
    WEBSOCKET_TEXT = 0x1,
    WEBSOCKET_BINARY = 0x2,
    WEBSOCKET_CLOSE = 0x8,
    WEBSOCKET_PING = 0x9,
    WEBSOCKET_PONG = 0xa,
};

/* A whole message or control frame, valid until the next read. A protocol error looks like a close
 * frame from the peer: either way, `close_code` and `payload` are the code and reason to send back,
 * and reading must end. */
struct websocket_event {
    enum websocket_opcode opcode;
    struct bytes payload;
    uint16_t close_code; /* 0 for none */
};

struct websocket_frame_head {
    char data[10];
    size_t len;
};

struct websocket_codec *websocket_codec_new(size_t max_message_bytes);
void websocket_codec_free(struct websocket_codec *codec);

/* Takes bytes off the front of `*input` until it has an event. It may take more than that event,
 * so call it until it returns false, even with no input. With `hold_messages` it stops at the first
 * frame that is not a control frame. */
bool websocket_codec_read(struct websocket_codec *codec, struct bytes *input, bool hold_messages,
                          struct websocket_event *event);

/* What goes before the payload of a message that is sent as one frame. */
struct websocket_frame_head websocket_codec_head(struct websocket_codec *codec,
                                                 enum websocket_opcode opcode, size_t payload_len);
