#include "kernel-shim/init/packets.h"

#include <errno.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_check.h"
#include "protocol/base/packet.h"

bool packets_receive(int socket, struct buffer *packet, struct rights *rights, struct error *err)
{
    AUTO_FREE char *data = alloc_resize(NULL, PACKET_MAX_BYTES, 1);
    CLEANUP(rights_close) struct rights received = {0};
    ssize_t len = rights_receive(socket, data, PACKET_MAX_BYTES, &received);

    if (len <= 0) {
        if (len == 0 || errno == ECONNRESET)
            errno = EPIPE;
        return error_errno(err, "receive a packet");
    }

    struct bytes text = bytes_trim((struct bytes){data, (size_t)len});
    if (!json_check_object(text))
        return error_set(err, ERROR_INVALID, "a packet is not a JSON object");
    buffer_append(packet, text);
    if (rights) {
        *rights = received;
        received.count = 0;
    }
    return true;
}

bool packets_send(int socket, struct bytes packet, const struct rights *rights, struct error *err)
{
    struct iovec part = {(char *)packet.data, packet.len};

    return rights_send(socket, &part, 1, rights) >= 0 || error_errno(err, "send a packet");
}

char *packets_decode(struct bytes value)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!json_raw_is_string(value))
        return NULL;
    json_raw_decode(value, &text);
    return buffer_take(&text);
}

char *packets_string(struct bytes object, const char *key)
{
    return packets_decode(json_raw_member(object, key));
}

int64_t packets_integer(struct bytes object, const char *key)
{
    int64_t number = 0;

    json_raw_integer(json_raw_member(object, key), &number);
    return number;
}

bool packets_is_true(struct bytes object, const char *key)
{
    return bytes_is(json_raw_member(object, key), "true");
}

void packets_strings(struct bytes object, const char *key, struct string_list *out)
{
    for (struct json_raw_cursor item = {.container = json_raw_member(object, key)};
         json_raw_next(&item);) {
        AUTO_FREE char *text = packets_decode(item.value);

        if (text)
            string_list_add(out, text);
    }
}
