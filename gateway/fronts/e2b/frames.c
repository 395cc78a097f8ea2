#include "gateway/fronts/e2b/frames.h"

#include <arpa/inet.h>

enum {
    HEAD_BYTES = 5
};

static bool check_head(unsigned flags, size_t len, struct error *err)
{
    if (flags == FRAME_COMPRESSED)
        return error_set(err, ERROR_INVALID, "a frame is compressed, but no encoding was agreed");
    if (flags != 0)
        return error_set(err, ERROR_INVALID, "a frame has the flags 0x%02x, and not 0", flags);
    return len <= FRAME_MAX_BYTES ||
           error_set(err, ERROR_TOO_LARGE, "a frame of %zu bytes is over the limit of %zu", len,
                     FRAME_MAX_BYTES);
}

enum frame_step frame_take(struct bytes *input, struct bytes *message, struct error *err)
{
    uint32_t stated;

    if (input->len < HEAD_BYTES)
        return FRAME_UNFINISHED;
    memcpy(&stated, input->data + 1, sizeof(stated));

    size_t len = ntohl(stated);
    if (!check_head((unsigned char)input->data[0], len, err))
        return FRAME_FAILED;
    if (input->len - HEAD_BYTES < len)
        return FRAME_UNFINISHED;
    *message = bytes_slice(*input, HEAD_BYTES, HEAD_BYTES + len);
    *input = bytes_slice(*input, HEAD_BYTES + len, input->len);
    return FRAME_FOUND;
}

bool frame_unwrap(struct bytes *body, struct error *err)
{
    struct bytes rest = *body;
    enum frame_step step = frame_take(&rest, body, err);

    if (step == FRAME_UNFINISHED)
        return error_set(err, ERROR_INVALID, "%s", rest.len ? "a frame is cut short" : "no frame");
    if (step == FRAME_FOUND && rest.len > 0)
        return error_set(err, ERROR_INVALID, "this call takes one frame, and more follows it");
    return step == FRAME_FOUND;
}

void frame_add(struct buffer *out, unsigned flags, struct bytes message)
{
    char head[HEAD_BYTES] = {(char)flags};
    uint32_t len = htonl((uint32_t)message.len);

    memcpy(head + 1, &len, sizeof(len));
    buffer_append(out, (struct bytes){head, sizeof(head)});
    buffer_append(out, message);
}
