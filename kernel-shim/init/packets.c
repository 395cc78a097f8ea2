#include "kernel-shim/init/packets.h"

#include "protocol/base/alloc.h"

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
