#include "gateway/mcp/table_text.h"

#include <inttypes.h>
#include <sys/param.h>

#include "gateway/mcp/rpc.h"
#include "protocol/base/utf8.h"
#include "protocol/nbformat/members.h"

enum {
    MAX_CELL_BYTES = 200,
    MAX_JSON_BYTES = 32000,
};

void table_write_cell(struct bytes value, struct buffer *out)
{
    AUTO_BUFFER struct buffer whole = {0};

    if (json_raw_is_string(value))
        json_raw_decode(value, &whole);
    else
        rpc_add_value(&whole, value);

    struct bytes text = buffer_bytes(&whole);
    size_t len = utf8_boundary(text, MIN(text.len, MAX_CELL_BYTES));
    for (size_t i = 0; i < len; i++) {
        if (text.data[i] == '|')
            buffer_add(out, "\\|");
        else if (text.data[i] == '\n')
            buffer_add(out, "\\n");
        else
            buffer_append(out, (unsigned char)text.data[i] < ' ' ? BYTES(" ")
                                                                 : bytes_slice(text, i, i + 1));
    }
    buffer_add(out, len < text.len ? "…" : "");
}

/* Appends the items, or a member of each, with `separator` between. Returns their count. */
static size_t write_list(struct bytes list, const char *key, const char *separator,
                         struct buffer *out)
{
    struct json_raw_cursor each = {.container = list};
    size_t count = 0;

    while (json_raw_next(&each)) {
        buffer_add(out, count++ > 0 ? separator : "");
        table_write_cell(key ? json_raw_member(each.value, key) : each.value, out);
    }
    return count;
}

static size_t write_row(struct bytes list, const char *key, struct buffer *out)
{
    buffer_add(out, "|");

    size_t count = write_list(list, key, "|", out);
    buffer_add(out, "|\n");
    return count;
}

void table_write_text(struct bytes table, struct buffer *out)
{
    struct bytes columns = json_raw_member(table, "columns");
    struct json_raw_cursor rows = {.container = json_raw_member(table, "rows")};
    int64_t shown = 0;
    int64_t count = -1;

    for (size_t left = write_row(columns, "name", out); left > 0; left--)
        buffer_add(out, "|-");
    buffer_add(out, "|\n");
    for (; json_raw_next(&rows); shown++)
        write_row(rows.value, NULL, out);

    json_raw_integer(json_raw_member(table, "row_count"), &count);
    if (count < 0)
        buffer_format(out, "[First %" PRId64 " of very many rows", shown);
    else if (shown < count)
        buffer_format(out, "[First %" PRId64 " of %" PRId64 " rows", shown, count);
    else
        buffer_format(out, "[%" PRId64 " row%s", shown, shown == 1 ? "" : "s");
    buffer_add(out, ". Types: ");
    write_list(columns, "type", ", ", out);
    buffer_add(out, "]\n");
}

/* Appends as many items as fit in `*room`, which is left at 0 if some did not. */
static void copy_items(struct bytes list, size_t *room, struct buffer *out)
{
    struct json_raw_cursor each = {.container = list};

    buffer_add(out, "[");
    while (json_raw_next(&each)) {
        if (each.value.len >= *room) {
            *room = 0;
            break;
        }
        *room -= each.value.len + strlen(",");
        members_separate(out);
        rpc_add_value(out, each.value);
    }
    buffer_add(out, "]");
}

void table_write_json(struct bytes table, struct buffer *out)
{
    size_t room = MAX_JSON_BYTES;

    buffer_add(out, "{\"columns\":");
    copy_items(json_raw_member(table, "columns"), &room, out);
    members_add_key(out, "rows");
    copy_items(json_raw_member(table, "rows"), &room, out);
    members_add_key(out, "row_count");
    rpc_add_value(out, json_raw_member(table, "row_count"));
    buffer_add(out, "}");
}
