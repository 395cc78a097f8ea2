#include "protocol/base/members.h"

#include <inttypes.h>
#include <stdio.h>

#include "protocol/base/utf8.h"

void members_pick(struct bytes object, const char *const *keys, size_t count, struct bytes *values)
{
    struct json_raw_cursor cursor = {.container = object};

    for (size_t i = 0; i < count; i++)
        values[i] = BYTES("");
    while (json_raw_next(&cursor)) {
        for (size_t i = 0; i < count; i++) {
            if (json_raw_says(cursor.key, keys[i]))
                values[i] = cursor.value;
        }
    }
}

size_t members_length(struct bytes container)
{
    size_t count = 0;

    for (struct json_raw_cursor each = {.container = container}; json_raw_next(&each);)
        count++;
    return count;
}

void members_separate(struct buffer *out)
{
    struct bytes text = buffer_bytes(out);

    if (!bytes_ends_with(text, "{") && !bytes_ends_with(text, "["))
        buffer_add(out, ",");
}

void members_add_key(struct buffer *out, const char *key)
{
    members_separate(out);
    buffer_add(out, "\"");
    buffer_add(out, key);
    buffer_add(out, "\":");
}

void members_add(struct buffer *out, const char *key, struct bytes value)
{
    members_add_key(out, key);
    buffer_append(out, value);
}

void members_copy(struct buffer *out, const struct json_raw_cursor *member)
{
    members_separate(out);
    buffer_append(out, member->key);
    buffer_add(out, ":");
    buffer_append(out, member->value);
}

struct member_spec members_text(const char *key, const char *text)
{
    return text ? MEMBER_STRING(key, bytes_of(text)) : MEMBER_LITERAL(key, "null");
}

// NOLINTNEXTLINE(misc-no-recursion): the source code that lists the members bounds the depth
void members_write(struct buffer *out, const char *before, const struct member_spec *members,
                   const char *after)
{
    char digits[sizeof("-9223372036854775808")];

    buffer_add(out, before);
    for (const struct member_spec *member = members; member->key; member++) {
        if (member->kind == MEMBER_IS_RAW && member->bytes.len == 0)
            continue;
        members_add_key(out, member->key);
        switch (member->kind) {
        case MEMBER_IS_RAW:
            buffer_append(out, member->bytes);
            break;
        case MEMBER_IS_STRING:
            json_raw_add_string(out, member->bytes);
            break;
        case MEMBER_IS_INTEGER:
            snprintf(digits, sizeof(digits), "%" PRId64, member->integer);
            buffer_add(out, digits);
            break;
        case MEMBER_IS_OBJECT:
            members_write(out, "{", member->members, "}");
            break;
        }
    }
    buffer_add(out, after);
}

void members_begin(struct buffer *out, const char *key, const char *opener)
{
    members_add_key(out, key);
    buffer_add(out, opener);
}

void members_replace(struct bytes object, const char *key, struct bytes value, struct buffer *out)
{
    struct json_raw_cursor cursor = {.container = object};

    buffer_add(out, "{");
    while (json_raw_is_object(object) && json_raw_next(&cursor)) {
        if (!json_raw_says(cursor.key, key))
            members_copy(out, &cursor);
    }
    if (value.len > 0)
        members_add(out, key, value);
    buffer_add(out, "}");
}

bool members_nest_deeper(struct bytes value, size_t max_depth)
{
    size_t depth = 0;
    bool in_string = false;

    if (json_raw_is_string(value))
        return false;
    for (size_t at = 0; at < value.len && depth <= max_depth; at++) {
        char byte = value.data[at];

        if (byte == '\\')
            at++;
        else if (byte == '"')
            in_string = !in_string;
        else if (!in_string && (byte == '{' || byte == '['))
            depth++;
        else if (!in_string && (byte == '}' || byte == ']'))
            depth--;
    }
    return depth > max_depth;
}

int members_quote_len(struct bytes value)
{
    enum {
        MAX_QUOTED = 80
    };

    return (int)(value.len > MAX_QUOTED ? utf8_boundary(value, MAX_QUOTED) : value.len);
}
