#include "protocol/ipc/port_frames.h"

#define NAME_CHARACTERS \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

/* In the host's order. */
struct wire_header {
    uint16_t type;
    uint16_t code;
    uint32_t body_len;
    int64_t length;
};

void port_frame_write(struct buffer *out, struct port_frame frame)
{
    struct wire_header header = {frame.type, frame.code, (uint32_t)frame.body.len, frame.length};

    buffer_append(out, (struct bytes){(const char *)&header, sizeof(header)});
    if (frame.body.len > 0)
        buffer_append(out, frame.body);
}

void port_frame_write_failure(struct buffer *out, enum port_failure failure, const char *detail)
{
    port_frame_write(
        out, (struct port_frame){PORT_FRAME_FAILURE, (uint16_t)failure, 0, bytes_of(detail)});
}

bool port_frame_read(struct bytes *input, struct port_frame *frame, struct error *err)
{
    struct wire_header header;

    *frame = (struct port_frame){0};
    if (input->len < sizeof(header))
        return true;
    memcpy(&header, input->data, sizeof(header));
    if (header.type < PORT_FRAME_HEAD || header.type > PORT_FRAME_FAILURE ||
        header.body_len > PORT_MAX_FRAME_BYTES || header.length < -1)
        return error_set(err, ERROR_INVALID, "a frame is malformed");

    size_t end = sizeof(header) + header.body_len;

    if (input->len < end)
        return true;
    *frame = (struct port_frame){header.type, header.code, header.length,
                                 bytes_slice(*input, sizeof(header), end)};
    *input = bytes_slice(*input, end, input->len);
    return true;
}

static bool is_name(const char *text)
{
    return text[0] && text[strspn(text, NAME_CHARACTERS)] == '\0';
}

static bool is_value(const char *text)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if ((*byte < ' ' && *byte != '\t') || *byte == 0x7f)
            return false;
    }
    return true;
}

bool port_frame_read_head(const struct port_frame *frame, struct string_list *headers,
                          struct error *err)
{
    struct bytes rest = frame->body;
    size_t count = 0;

    if ((frame->code < 200 && frame->code != 101) || frame->code > 599)
        return error_set(err, ERROR_INVALID, "its status is %u", frame->code);
    if (rest.len > PORT_MAX_HEAD_BYTES || (rest.len > 0 && rest.data[rest.len - 1] != '\0'))
        return error_set(err, ERROR_INVALID, "its headers are malformed");
    for (; rest.len > 0; rest = bytes_slice(rest, strlen(rest.data) + 1, rest.len), count++) {
        if (count / 2 == PORT_MAX_HEADERS)
            return error_set(err, ERROR_INVALID, "it has over %d headers", PORT_MAX_HEADERS);
        if (!(count % 2 == 0 ? is_name(rest.data) : is_value(rest.data)))
            return error_set(err, ERROR_INVALID, "a header holds a character that HTTP forbids");
        string_list_add(headers, rest.data);
    }
    return count % 2 == 0 || error_set(err, ERROR_INVALID, "a header has no value");
}
