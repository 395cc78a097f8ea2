#include "protocol/nbformat/layout.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"

/* Deeper values stay on one line, or indentation could multiply a file's size by a hundred. */
static const char indentation[] = "\n                        ";

static void new_line(size_t level, struct buffer *out)
{
    if (level < strlen(indentation))
        buffer_append(out, (struct bytes){indentation, level + 1});
}

static void begin_element(size_t level, struct buffer *out)
{
    char last = out->data[out->len - 1];

    if (last != '{' && last != '[')
        buffer_add(out, ",");
    new_line(level, out);
}

static void close_container(const char *bracket, size_t level, struct buffer *out)
{
    char last = out->data[out->len - 1];

    if (last != '{' && last != '[' && level + 1 < strlen(indentation))
        new_line(level, out);
    buffer_add(out, bracket);
}

static size_t scalar_end(struct bytes text, size_t at)
{
    if (text.data[at] != '"') {
        while (at < text.len && !strchr(",]} \t\r\n", text.data[at]))
            at++;
        return at;
    }
    for (at++; text.data[at] != '"'; at++)
        at += text.data[at] == '\\';
    return at + 1;
}

/* Token by token, because a cursor would pass over each byte once for every level above it. */
void layout_value(struct bytes value, size_t level, struct buffer *out)
{
    bool starts_element = false;

    for (size_t at = 0, end; at < value.len; at = end) {
        char byte = value.data[at];

        end = at + 1;
        if (byte == ',') {
            starts_element = true;
        } else if (byte == ':') {
            buffer_add(out, ": ");
        } else if (byte == '}' || byte == ']') {
            close_container(byte == '}' ? "}" : "]", --level, out);
        } else if (byte > ' ') {
            if (starts_element)
                begin_element(level, out);
            starts_element = byte == '{' || byte == '[';
            level += starts_element;
            end = starts_element ? end : scalar_end(value, at);
            buffer_append(out, bytes_slice(value, at, end));
        }
    }
}

size_t layout_line_len(struct bytes text, size_t *break_len)
{
    static const char *const breaks[] = {
        "\n",   "\r\n", "\r",       "\v",           "\f",           "\x1c",
        "\x1d", "\x1e", "\xc2\x85", "\xe2\x80\xa8", "\xe2\x80\xa9",
    };

    for (size_t at = 0; at < text.len; at++) {
        unsigned char byte = (unsigned char)text.data[at];

        if (byte >= ' ' && byte != 0xc2 && byte != 0xe2)
            continue;
        for (size_t i = 0; i < ARRAY_LEN(breaks); i++) {
            *break_len = strlen(breaks[i]);
            if (bytes_starts_with(bytes_slice(text, at, text.len), breaks[i]))
                return at;
        }
    }
    *break_len = 0;
    return text.len;
}

static void lay_out_lines(struct bytes string, size_t level, struct buffer *out)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!json_raw_is_string(string)) {
        layout_value(string, level, out);
        return;
    }
    json_raw_decode(string, &text);
    buffer_add(out, "[");
    for (struct bytes rest = buffer_bytes(&text); rest.len > 0;) {
        size_t break_len;
        size_t len = layout_line_len(rest, &break_len);

        begin_element(level + 1, out);
        json_raw_add_string(out, bytes_slice(rest, 0, len + break_len));
        rest = bytes_slice(rest, len + break_len, rest.len);
    }
    close_container("]", level, out);
}

struct member {
    struct bytes key;
    struct bytes value;
};

/* Equal keys keep their order, because the last of them counts. */
static int compare_members(const void *first, const void *second)
{
    const struct member *members[] = {first, second};
    struct bytes a = json_raw_inside(members[0]->key);
    struct bytes b = json_raw_inside(members[1]->key);
    int order = memcmp(a.data, b.data, a.len < b.len ? a.len : b.len);

    if (order != 0)
        return order;
    if (a.len != b.len)
        return a.len < b.len ? -1 : 1;
    return (a.data > b.data) - (a.data < b.data);
}

static void lay_out_sorted(struct bytes object, size_t level, struct buffer *out,
                           void (*lay_out)(const struct member *, size_t, struct buffer *))
{
    struct json_raw_cursor cursor = {.container = object};
    AUTO_FREE struct member *members = NULL;
    size_t capacity = 0;
    size_t count = 0;

    if (!json_raw_is_object(object)) {
        layout_value(object, level, out);
        return;
    }
    while (json_raw_next(&cursor)) {
        if (count == capacity) {
            capacity = 2 * capacity + 8;
            members = alloc_resize(members, capacity, sizeof(*members));
        }
        members[count++] = (struct member){cursor.key, cursor.value};
    }
    if (count > 0)
        qsort(members, count, sizeof(*members), compare_members);
    buffer_add(out, "{");
    for (size_t i = 0; i < count; i++) {
        begin_element(level + 1, out);
        buffer_append(out, members[i].key);
        buffer_add(out, ": ");
        lay_out(&members[i], level + 1, out);
    }
    close_container("}", level, out);
}

static void lay_out_item(const struct member *item, size_t level, struct buffer *out)
{
    if (bytes_starts_with(item->key, "\"text/") || json_raw_says(item->key, "image/svg+xml") ||
        json_raw_says(item->key, "application/javascript"))
        lay_out_lines(item->value, level, out);
    else
        layout_value(item->value, level, out);
}

static void lay_out_output_member(const struct member *member, size_t level, struct buffer *out)
{
    if (json_raw_says(member->key, "data"))
        lay_out_sorted(member->value, level, out, lay_out_item);
    else if (json_raw_says(member->key, "text"))
        lay_out_lines(member->value, level, out);
    else
        layout_value(member->value, level, out);
}

/* A list of objects. */
static void lay_out_list(struct bytes list, size_t level, struct buffer *out,
                         void (*lay_out)(const struct member *, size_t, struct buffer *))
{
    struct json_raw_cursor items = {.container = list};

    if (!json_raw_is_array(list)) {
        layout_value(list, level, out);
        return;
    }
    buffer_add(out, "[");
    while (json_raw_next(&items)) {
        begin_element(level + 1, out);
        lay_out_sorted(items.value, level + 1, out, lay_out);
    }
    close_container("]", level, out);
}

static void lay_out_cell_member(const struct member *member, size_t level, struct buffer *out)
{
    if (json_raw_says(member->key, "outputs"))
        lay_out_list(member->value, level, out, lay_out_output_member);
    else if (json_raw_says(member->key, "source"))
        lay_out_lines(member->value, level, out);
    else
        layout_value(member->value, level, out);
}

void layout_cell(struct bytes cell, size_t level, struct buffer *out)
{
    lay_out_sorted(cell, level, out, lay_out_cell_member);
}

/* Only so deep, since each level passes over all that is within it. */
static void lay_out_metadata(const struct member *member, size_t level, struct buffer *out)
{
    enum {
        MAX_SORTED_LEVEL = 8
    };

    if (level > MAX_SORTED_LEVEL)
        layout_value(member->value, level, out);
    else
        lay_out_sorted(member->value, level, out, lay_out_metadata);
}

static void lay_out_attachment(const struct member *member, size_t level, struct buffer *out)
{
    lay_out_sorted(member->value, level, out, lay_out_item);
}

static void lay_out_edited_cell_member(const struct member *member, size_t level,
                                       struct buffer *out)
{
    if (json_raw_says(member->key, "metadata"))
        lay_out_metadata(member, level, out);
    else if (json_raw_says(member->key, "attachments"))
        lay_out_sorted(member->value, level, out, lay_out_attachment);
    else
        lay_out_cell_member(member, level, out);
}

static void lay_out_notebook_member(const struct member *member, size_t level, struct buffer *out)
{
    if (json_raw_says(member->key, "cells"))
        lay_out_list(member->value, level, out, lay_out_edited_cell_member);
    else
        lay_out_metadata(member, level, out);
}

void layout_notebook(struct bytes notebook, struct buffer *out)
{
    lay_out_sorted(notebook, 0, out, lay_out_notebook_member);
    buffer_add(out, "\n");
}
