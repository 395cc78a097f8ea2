#include "gateway/http/websocket_codec.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <wslay/wslay.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/utf8.h"

/* This uses wslay's frame layer, which buffers nothing. Its message layer closes the socket on text
 * that is not UTF-8, even with buffering off, and gives no reasons. */
struct websocket_codec {
    wslay_frame_context_ptr frames;
    size_t max_message_bytes;
    struct bytes *input;              /* during a read */
    struct websocket_frame_head head; /* the last one made */

    struct wslay_frame_iocb piece; /* of a frame; it points into wslay's buffer */
    bool has_piece;
    uint64_t frame_left; /* 0 between frames */

    uint8_t message_opcode; /* 0 between messages */
    struct buffer message;
    struct buffer control;
    struct buffer *delivered;
    char fault[WEBSOCKET_MAX_CONTROL_BYTES];
};

static ssize_t supply_input(uint8_t *space, size_t space_len, int flags, void *context)
{
    struct bytes *input = ((struct websocket_codec *)context)->input;
    size_t len = MIN(space_len, input->len);

    (void)flags;
    if (len == 0)
        return -1;
    memcpy(space, input->data, len);
    *input = bytes_slice(*input, len, input->len);
    return (ssize_t)len;
}

/* wslay passes the head and then the payload, which it does not read unless it masks it. */
static ssize_t keep_head(const uint8_t *data, size_t len, int flags, void *context)
{
    struct websocket_frame_head *head = &((struct websocket_codec *)context)->head;

    (void)flags;
    if (head->len == 0) {
        assert(len <= sizeof(head->data));
        memcpy(head->data, data, len);
        head->len = len;
    }
    return (ssize_t)len;
}

struct websocket_codec *websocket_codec_new(size_t max_message_bytes)
{
    static const struct wslay_frame_callbacks callbacks = {.send_callback = keep_head,
                                                           .recv_callback = supply_input};
    struct websocket_codec *codec = alloc_zeroed(sizeof(*codec));

    codec->max_message_bytes = max_message_bytes;
    wslay_frame_context_init(&codec->frames, &callbacks, codec);
    alloc_check(codec->frames);
    return codec;
}

void websocket_codec_free(struct websocket_codec *codec)
{
    if (!codec)
        return;
    wslay_frame_context_free(codec->frames);
    buffer_clear(&codec->message);
    buffer_clear(&codec->control);
    free(codec);
}

/* Returns true, as there is now an event. */
static bool close_with(struct websocket_event *event, uint16_t code, const char *reason)
{
    *event = (struct websocket_event){WEBSOCKET_CLOSE, bytes_of(reason), code};
    return true;
}

static const char *frame_fault(const struct websocket_codec *codec)
{
    if (!codec->piece.mask)
        return "a client's frames must be masked";
    if (codec->piece.rsv != 0)
        return "a reserved bit is set, but no extension was agreed";

    switch (codec->piece.opcode) {
    case WSLAY_CONTINUATION_FRAME:
        return codec->message_opcode ? NULL : "a continuation frame has no message to continue";
    case WSLAY_TEXT_FRAME:
    case WSLAY_BINARY_FRAME:
        return codec->message_opcode ? "a message began before the last one ended" : NULL;
    case WSLAY_CONNECTION_CLOSE:
    case WSLAY_PING:
    case WSLAY_PONG:
        return NULL;
    default:
        return "a frame has an unknown opcode";
    }
}

/* Returns true, with an event, if the frame that this piece starts is unacceptable. */
static bool refuse_frame(struct websocket_codec *codec, struct websocket_event *event)
{
    const char *fault = frame_fault(codec);

    if (fault)
        return close_with(event, WSLAY_CODE_PROTOCOL_ERROR, fault);
    if (wslay_is_ctrl_frame(codec->piece.opcode) ||
        codec->piece.payload_length <= codec->max_message_bytes - codec->message.len)
        return false;
    snprintf(codec->fault, sizeof(codec->fault), "the message exceeds %zu bytes",
             codec->max_message_bytes);
    return close_with(event, WSLAY_CODE_MESSAGE_TOO_BIG, codec->fault);
}

static bool is_close_code(unsigned code)
{
    return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) ||
           (code >= 3000 && code <= 4999);
}

static bool answer_close(struct bytes payload, struct websocket_event *event)
{
    const unsigned char *s = (const unsigned char *)payload.data;

    if (payload.len == 0)
        return close_with(event, 0, "");

    uint16_t code = (uint16_t)(payload.len < 2 ? 0 : s[0] << 8 | s[1]);

    if (!is_close_code(code))
        return close_with(event, WSLAY_CODE_PROTOCOL_ERROR, "the close code is invalid");
    if (!utf8_is_valid(bytes_slice(payload, 2, payload.len)))
        return close_with(event, WSLAY_CODE_INVALID_FRAME_PAYLOAD_DATA,
                          "the close reason is not UTF-8");
    return close_with(event, code, "");
}

/* Returns true if the piece completed an event. */
static bool add_piece(struct websocket_codec *codec, struct websocket_event *event)
{
    const struct wslay_frame_iocb *piece = &codec->piece;
    bool is_control = wslay_is_ctrl_frame(piece->opcode);
    struct buffer *payload = is_control ? &codec->control : &codec->message;

    if (codec->frame_left == 0) {
        if (refuse_frame(codec, event))
            return true;
        codec->frame_left = piece->payload_length;
        if (!is_control && !codec->message_opcode)
            codec->message_opcode = piece->opcode;
    }
    buffer_append(payload, (struct bytes){(const char *)piece->data, piece->data_length});
    codec->frame_left -= piece->data_length;
    if (codec->frame_left > 0 || !piece->fin)
        return false;

    codec->delivered = payload;
    if (piece->opcode == WSLAY_CONNECTION_CLOSE)
        return answer_close(buffer_bytes(payload), event);
    *event = (struct websocket_event){is_control ? piece->opcode : codec->message_opcode,
                                      buffer_bytes(payload), 0};
    if (!is_control)
        codec->message_opcode = 0;
    return true;
}

bool websocket_codec_read(struct websocket_codec *codec, struct bytes *input, bool hold_messages,
                          struct websocket_event *event)
{
    if (codec->delivered)
        buffer_clear(TAKE(codec->delivered));
    codec->input = input;

    for (;;) {
        ssize_t status = codec->has_piece ? 0 : wslay_frame_recv(codec->frames, &codec->piece);

        if (status == WSLAY_ERR_WANT_READ)
            return false;
        if (status < 0)
            return close_with(event, WSLAY_CODE_PROTOCOL_ERROR,
                              "a control frame is fragmented or over 125 bytes, "
                              "or a frame's length is badly encoded");
        codec->has_piece = hold_messages && !wslay_is_ctrl_frame(codec->piece.opcode);
        if (codec->has_piece)
            return false;
        if (add_piece(codec, event))
            return true;
    }
}

struct websocket_frame_head websocket_codec_head(struct websocket_codec *codec,
                                                 enum websocket_opcode opcode, size_t payload_len)
{
    struct wslay_frame_iocb frame = {
        .fin = 1,
        .opcode = (uint8_t)opcode,
        .payload_length = payload_len,
        .data = (const uint8_t *)"",
        .data_length = payload_len,
    };

    codec->head.len = 0;
    wslay_frame_send(codec->frames, &frame);
    return codec->head;
}
