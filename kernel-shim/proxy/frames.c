#include "kernel-shim/proxy/frames.h"

#include <sys/param.h>

enum {
    /* In a frame's first byte. */
    FINAL = 0x80,
    EXTENSIONS = 0x70,
    OPCODE = 0x0f,
    CONTROL = 0x08,
    CONTINUATION = 0,

    /* In its second. */
    SCRAMBLED = 0x80,
    MAX_SHORT_BYTES = 125,
    LENGTH_16 = 126,
    LENGTH_64 = 127,
};

static uint8_t head_byte(const struct proxy_frames *frames, size_t index)
{
    return (uint8_t)frames->head.data[index];
}

static size_t head_size(const struct proxy_frames *frames)
{
    uint8_t length = frames->head.len < 2 ? 0 : head_byte(frames, 1);

    return 2 + (length == LENGTH_16 ? 2U : length == LENGTH_64 ? 8U : 0U);
}

static void write_head(struct buffer *out, int first, uint64_t len)
{
    size_t size = len <= MAX_SHORT_BYTES ? 0 : len <= UINT16_MAX ? 2 : 8;
    uint8_t head[10] = {(uint8_t)first, size == 0   ? (uint8_t)len
                                        : size == 2 ? LENGTH_16
                                                    : LENGTH_64};

    for (size_t i = 0; i < size; i++)
        head[2 + i] = (uint8_t)(len >> (8 * (size - 1 - i)));
    buffer_append(out, (struct bytes){(const char *)head, 2 + size});
}

static void write_frame(struct buffer *out, int first, struct bytes payload)
{
    write_head(out, first, payload.len);
    buffer_append(out, payload);
}

static bool begin_frame(struct proxy_frames *frames, struct buffer *out, struct error *err)
{
    uint8_t first = head_byte(frames, 0);
    uint8_t second = head_byte(frames, 1);
    bool continues = (first & OPCODE) == CONTINUATION;

    if ((first & EXTENSIONS) || (second & SCRAMBLED) ||
        (first & CONTROL ? !(first & FINAL) || second > MAX_SHORT_BYTES
                         : continues != frames->is_fragmented))
        return error_set(err, ERROR_INVALID, "a WebSocket frame is malformed");
    frames->has_head = true;
    frames->bytes_left = second <= MAX_SHORT_BYTES ? second : 0;
    for (size_t i = 2; i < frames->head.len; i++)
        frames->bytes_left = frames->bytes_left << 8 | head_byte(frames, i);
    if ((first & CONTROL) || continues)
        return true;

    /* Bytes are held back across the ends of fragments, so those are cut afresh. */
    frames->is_fragmented = !(first & FINAL);
    write_head(out, first, frames->is_fragmented ? 0 : frames->bytes_left);
    return true;
}

static void take_payload(struct proxy_frames *frames, struct bytes payload, struct buffer *out)
{
    AUTO_BUFFER struct buffer piece = {0};

    frames->bytes_left -= payload.len;
    if (head_byte(frames, 0) & CONTROL)
        buffer_append(&frames->control, payload);
    else
        proxy_masking_feed(&frames->message, payload, frames->is_fragmented ? &piece : out);
    if (piece.len > 0)
        write_frame(out, CONTINUATION, buffer_bytes(&piece));
}

static void end_frame(struct proxy_frames *frames, struct buffer *out)
{
    uint8_t first = head_byte(frames, 0);
    AUTO_BUFFER struct buffer rest = {0};

    if (first & CONTROL) {
        proxy_mask_apply(frames->message.mask, buffer_bytes(&frames->control), &rest);
        write_frame(out, first, buffer_bytes(&rest));
    } else if (!frames->is_fragmented) {
        proxy_masking_end(&frames->message, out);
    } else if (first & FINAL) {
        proxy_masking_end(&frames->message, &rest);
        write_frame(out, FINAL | CONTINUATION, buffer_bytes(&rest));
        frames->is_fragmented = false;
    }
    buffer_clear(&frames->head);
    buffer_clear(&frames->control);
    frames->has_head = false;
}

bool proxy_frames_feed(struct proxy_frames *frames, struct bytes input, struct buffer *out,
                       struct error *err)
{
    while (input.len > 0) {
        size_t len = frames->has_head ? (size_t)MIN(frames->bytes_left, input.len) : 1;
        struct bytes piece = bytes_slice(input, 0, len);

        input = bytes_slice(input, len, input.len);
        if (frames->has_head) {
            take_payload(frames, piece, out);
        } else {
            buffer_append(&frames->head, piece);
            if (frames->head.len == head_size(frames) && !begin_frame(frames, out, err))
                return false;
        }
        if (frames->has_head && frames->bytes_left == 0)
            end_frame(frames, out);
    }
    return true;
}

void proxy_frames_clear(struct proxy_frames *frames)
{
    proxy_masking_clear(&frames->message);
    buffer_clear(&frames->head);
    buffer_clear(&frames->control);
}
