#include "protocol/base/packet.h"

#include <errno.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

bool packet_send(int socket, const json_t *packet, const struct rights *rights, struct error *err)
{
    if (!packet)
        return error_set(err, ERROR_INVALID, "a path, argument or variable is not UTF-8");

    AUTO_FREE char *text = json_to_text(packet);
    struct iovec part = {text, strlen(text)};

    if (part.iov_len > PACKET_MAX_BYTES) {
        return error_set(err, ERROR_TOO_LARGE, "paths, arguments and variables exceed %d bytes",
                         PACKET_MAX_BYTES);
    }
    return rights_send(socket, &part, 1, rights) >= 0 || error_errno(err, "send a packet");
}

json_t *packet_receive(int socket, struct rights *rights, struct error *err)
{
    AUTO_FREE char *text = alloc_resize(NULL, PACKET_MAX_BYTES, 1);
    CLEANUP(rights_close) struct rights received = {0};
    ssize_t len = rights_receive(socket, text, PACKET_MAX_BYTES, &received);

    if (len <= 0) {
        if (len == 0 || errno == ECONNRESET)
            errno = EPIPE;
        error_errno(err, "receive a packet");
        return NULL;
    }

    json_t *packet = json_parse_object((struct bytes){text, (size_t)len}, err);
    if (packet && rights) {
        *rights = received;
        received.count = 0;
    }
    return packet;
}
