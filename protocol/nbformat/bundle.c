#include "protocol/nbformat/bundle.h"

#include "protocol/base/base64.h"
#include "protocol/base/members.h"

bool bundle_type_read(struct bytes key, struct bundle_type *type)
{
    AUTO_BUFFER struct buffer text = {0};

    json_raw_decode(key, &text);
    if (text.len == 0 || text.len >= sizeof(type->text))
        return false;
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] < ' ' || text.data[i] > '~')
            return false;
    }
    memcpy(type->text, text.data, text.len + 1);
    return true;
}

bool bundle_type_is_json(const char *type)
{
    struct bytes name = bytes_of(type);

    return bytes_is(name, "application/json") ||
           (bytes_starts_with(name, "application/") && bytes_ends_with(name, "+json"));
}

static bool type_is_binary(const char *type)
{
    static const char *const starts[] = {
        "image/",
        "audio/",
        "video/",
        "font/",
        "application/pdf",
        "application/zip",
        "application/octet-stream",
        "application/vnd.apache.",
    };

    for (size_t i = 0; i < ARRAY_LEN(starts); i++) {
        if (bytes_starts_with(bytes_of(type), starts[i]))
            return !bytes_ends_with(bytes_of(type), "+xml");
    }
    return false;
}

bool bundle_is_text(struct bytes value)
{
    struct json_raw_cursor lines = {.container = value};

    if (!json_raw_is_array(value))
        return json_raw_is_string(value);
    while (json_raw_next(&lines)) {
        if (!json_raw_is_string(lines.value))
            return false;
    }
    return true;
}

void bundle_add_joined(struct bytes text, struct buffer *out)
{
    struct json_raw_cursor lines = {.container = text};

    buffer_add(out, "\"");
    buffer_append(out, json_raw_inside(text));
    while (json_raw_is_array(text) && json_raw_next(&lines))
        buffer_append(out, json_raw_inside(lines.value));
    buffer_add(out, "\"");
}

static void write_item(const char *type, struct bytes value, struct buffer *out)
{
    if (bundle_type_is_json(type)) {
        buffer_append(out, value);
    } else if (bundle_is_text(value)) {
        bundle_add_joined(value, out);
    } else {
        json_raw_add_string(out, value);
    }
}

void bundle_write(struct bytes bundle, struct buffer *out)
{
    struct json_raw_cursor items = {.container = bundle};
    struct bundle_type type;

    buffer_add(out, "{");
    while (json_raw_next(&items)) {
        if (!bundle_type_read(items.key, &type) ||
            members_nest_deeper(items.value, NBFORMAT_MAX_DEPTH))
            continue;
        members_separate(out);
        json_raw_add_string(out, bytes_of(type.text));
        buffer_add(out, ":");
        write_item(type.text, items.value, out);
    }
    buffer_add(out, "}");
}

bool bundle_decode(const char *type, struct bytes item, struct buffer *out)
{
    if (bundle_type_is_json(type)) {
        buffer_append(out, item);
        return true;
    }
    if (!type_is_binary(type)) {
        json_raw_decode(item, out);
        return true;
    }

    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer decoded = {0};

    json_raw_decode(item, &text);

    bool ok = base64_decode(buffer_bytes(&text), &decoded);
    buffer_append(out, buffer_bytes(ok ? &decoded : &text));
    return ok;
}
