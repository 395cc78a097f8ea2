#include "sessions/kernel/introspection/answers.h"

#include <sys/param.h>

#include "protocol/base/json_check.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "protocol/nbformat/terminal.h"
#include "sessions/kernel/introspection/introspect.h"
#include "sessions/kernel/introspection/table.h"

static bool is_shape(struct bytes value)
{
    struct json_raw_cursor sizes = {.container = value};
    int64_t size;

    if (!json_raw_is_array(value))
        return false;
    while (json_raw_next(&sizes)) {
        if (!json_raw_integer(sizes.value, &size) || size < 0)
            return false;
    }
    return true;
}

static struct member_spec copy_text(struct bytes object, const char *key)
{
    struct bytes value = json_raw_member(object, key);

    return MEMBER_RAW(key, json_raw_is_string(value) ? value : BYTES("\"\""));
}

static void add_variable(struct buffer *out, struct bytes variable)
{
    struct bytes shape = json_raw_member(variable, "shape");

    MEMBERS_WRITE(out, copy_text(variable, "name"), copy_text(variable, "type"),
                  MEMBER_RAW("shape", is_shape(shape) ? shape : BYTES("null")),
                  copy_text(variable, "preview"));
}

bool answers_variables(struct bytes text, struct buffer *out, struct error *err)
{
    if (!json_check_object(text) || !json_raw_is_array(json_raw_member(text, "variables")))
        return error_set(err, ERROR_CONFLICT, "the kernel's list of variables is malformed");

    struct json_raw_cursor variables = {.container = json_raw_member(text, "variables")};

    buffer_add(out, "{");
    members_begin(out, "variables", "[");
    for (size_t i = 0; i < INTROSPECT_MAX_VARIABLES && json_raw_next(&variables); i++) {
        members_separate(out);
        add_variable(out, variables.value);
    }
    buffer_add(out, "]");
    MEMBERS_CLOSE(out,
                  MEMBER_BOOL("truncated", bytes_is(json_raw_member(text, "truncated"), "true")));
    return true;
}

static int64_t read_offset(struct bytes content, const char *key, int64_t fallback, int64_t highest)
{
    int64_t offset;

    if (!json_raw_integer(json_raw_member(content, key), &offset))
        offset = fallback;
    return MAX(0, MIN(offset, highest));
}

void answers_completion(struct bytes content, int64_t position, int64_t length, struct buffer *out)
{
    struct json_raw_cursor matches = {.container = json_raw_member(content, "matches")};
    int64_t end = read_offset(content, "cursor_end", position, length);
    size_t count = 0;

    buffer_add(out, "{");
    members_begin(out, "matches", "[");
    while (json_raw_is_array(matches.container) && count < INTROSPECT_MAX_MATCHES &&
           json_raw_next(&matches)) {
        if (!json_raw_is_string(matches.value))
            continue;
        buffer_add(out, count++ > 0 ? "," : "");
        buffer_append(out, matches.value);
    }
    buffer_add(out, "]");
    MEMBERS_CLOSE(out,
                  MEMBER_INT("cursor_start", read_offset(content, "cursor_start", position, end)),
                  MEMBER_INT("cursor_end", end));
}

void answers_inspection(struct bytes content, struct buffer *out)
{
    struct bytes data = json_raw_member(content, "data");
    bool found = bytes_is(json_raw_member(content, "found"), "true");
    AUTO_BUFFER struct buffer coloured = {0};
    AUTO_BUFFER struct buffer plain = {0};

    json_raw_decode(json_raw_member(data, "text/plain"), &coloured);
    terminal_render(buffer_bytes(&coloured), &plain);
    MEMBERS_WRITE(out, MEMBER_BOOL("found", found), MEMBER_STRING("text", buffer_bytes(&plain)),
                  MEMBER_RAW("data", json_raw_is_object(data) ? data : BYTES("{}")));
}

bool answers_is_table(struct bytes text)
{
    if (text.len > TABLE_MAX_BYTES || !json_check_object(text))
        return false;

    struct json_raw_cursor columns = {.container = json_raw_member(text, "columns")};
    struct json_raw_cursor rows = {.container = json_raw_member(text, "rows")};
    struct bytes row_count = json_raw_member(text, "row_count");
    struct bytes column_count = json_raw_member(text, "column_count");
    bool has_name = json_raw_is_string(json_raw_member(text, "columns_name"));
    size_t width = 0;
    int64_t count;

    if (members_length(text) != 3U + (column_count.len > 0) + has_name)
        return false;
    if (!json_raw_is_array(columns.container) || !json_raw_is_array(rows.container))
        return false;
    for (; json_raw_next(&columns); width++) {
        if (!json_raw_is_string(json_raw_member(columns.value, "name")) ||
            !json_raw_is_string(json_raw_member(columns.value, "type")) ||
            members_length(columns.value) != 2)
            return false;
    }
    if (column_count.len > 0 &&
        (!json_raw_integer(column_count, &count) || count <= (int64_t)width))
        return false;
    while (json_raw_next(&rows)) {
        if (!json_raw_is_array(rows.value) || members_length(rows.value) != width)
            return false;
    }
    return bytes_is(row_count, "null") || (json_raw_integer(row_count, &count) && count >= 0);
}
