#include "kernel-shim/tunnel/frame.h"

struct header {
    uint32_t body_len;
    uint32_t type;
    uint32_t substream;
    uint32_t argument;
};

void tunnel_frame_write(struct buffer *out, struct tunnel_frame frame)
{
    struct header header = {(uint32_t)frame.body.len, frame.type, frame.substream, frame.argument};

    buffer_append(out, (struct bytes){(const char *)&header, sizeof(header)});
    if (frame.body.len > 0)
        buffer_append(out, frame.body);
}

bool tunnel_frame_read(struct bytes *input, struct tunnel_frame *frame, struct error *err)
{
    struct header header;

    *frame = (struct tunnel_frame){0};
    if (input->len < sizeof(header))
        return true;
    memcpy(&header, input->data, sizeof(header));
    if (header.type < TUNNEL_PACKET || header.type > TUNNEL_CLOCK ||
        header.body_len > TUNNEL_MAX_BODY_BYTES)
        return error_set(err, ERROR_INVALID, "a frame is malformed");

    size_t end = sizeof(header) + header.body_len;
    if (input->len < end)
        return true;
    *frame = (struct tunnel_frame){header.type, header.substream, header.argument,
                                   bytes_slice(*input, sizeof(header), end)};
    *input = bytes_slice(*input, end, input->len);
    return true;
}
