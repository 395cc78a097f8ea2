#include "protocol/base/packet.h"

#include <errno.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_check.h"
#include "protocol/base/json_field.h"

bool packet_send_text(int socket, struct bytes text, const struct rights *rights, struct error *err)
{
    struct iovec part = {(char *)text.data, text.len};

    return rights_send(socket, &part, 1, rights) >= 0 || error_errno(err, "send a packet");
}

bool packet_send(int socket, const json_t *packet, const struct rights *rights, struct error *err)
{
    if (!packet)
        return error_set(err, ERROR_INVALID, "a path, argument or variable is not UTF-8");

    AUTO_FREE char *text = json_to_text(packet);
    if (strlen(text) > PACKET_MAX_BYTES) {
        return error_set(err, ERROR_TOO_LARGE, "paths, arguments and variables exceed %d bytes",
                         PACKET_MAX_BYTES);
    }
    return packet_send_text(socket, bytes_of(text), rights, err);
}

bool packet_receive_text(int socket, struct buffer *text, struct rights *rights, struct error *err)
{
    AUTO_FREE char *data = alloc_resize(NULL, PACKET_MAX_BYTES, 1);
    CLEANUP(rights_close) struct rights received = {0};
    ssize_t len = rights_receive(socket, data, PACKET_MAX_BYTES, &received);

    if (len <= 0) {
        if (len == 0 || errno == ECONNRESET)
            errno = EPIPE;
        return error_errno(err, "receive a packet");
    }

    struct bytes object = bytes_trim((struct bytes){data, (size_t)len});
    if (!json_check_object(object))
        return error_set(err, ERROR_INVALID, "a packet is not a JSON object");
    buffer_append(text, object);
    if (rights) {
        *rights = received;
        received.count = 0;
    }
    return true;
}

json_t *packet_receive(int socket, struct rights *rights, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!packet_receive_text(socket, &text, rights, err))
        return NULL;

    json_t *packet = json_parse_object(buffer_bytes(&text), err);
    if (!packet && rights)
        rights_close(rights);
    return packet;
}
