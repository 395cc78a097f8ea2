#include "protocol/base/json_exact.h"

#include "protocol/base/json_check.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/utf8.h"

json_t *json_parse_object_keeping(struct bytes text, const char *key, struct error *err)
{
    struct bytes object = utf8_skip_mark(text);
    struct bytes kept = json_check_object(object) ? json_raw_member(object, key) : BYTES("");
    AUTO_BUFFER struct buffer changed = {0};

    if (kept.len == 0)
        return json_parse_object(text, err);

    size_t start = (size_t)(kept.data - object.data);
    buffer_append(&changed, bytes_slice(object, 0, start));
    json_raw_add_string(&changed, kept);
    buffer_append(&changed, bytes_slice(object, start + kept.len, object.len));
    return json_parse_object(buffer_bytes(&changed), err);
}
