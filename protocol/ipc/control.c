#include "protocol/ipc/control.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

size_t control_max_body_bytes(size_t message_bytes)
{
    return message_bytes + CONTROL_MAX_JSON_BYTES;
}

struct blob *control_encode(json_t *json)
{
    if (!json)
        return NULL;

    AUTO_FREE char *text = json_to_text(json);
    json_decref(json);
    return blob_copy(bytes_of(text));
}

json_t *control_decode(const struct frame *frame, struct error *err)
{
    if (frame->body->len > CONTROL_MAX_JSON_BYTES) {
        error_set(err, ERROR_TOO_LARGE, "a control frame is over %d bytes", CONTROL_MAX_JSON_BYTES);
        return NULL;
    }
    return json_parse_object(blob_bytes(frame->body), err);
}
