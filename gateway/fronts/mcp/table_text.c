#include "gateway/fronts/mcp/table_text.h"

#include <inttypes.h>
#include <sys/param.h>

#include "gateway/fronts/mcp/rpc.h"
#include "protocol/base/members.h"
#include "protocol/base/utf8.h"

enum {
    /* The values of a larger table get equal shares of this, but each has at least the least. */
    MAX_TEXT_BYTES = 16000,
    LEAST_CELL_BYTES = 200,
    MAX_LONE_CELL_BYTES = 1000,
    MAX_JSON_BYTES = 32000,
};

/* Control characters are written as JSON would write them. */
static void write_visibly(struct bytes text, size_t max_bytes, struct buffer *out)
{
    size_t len = utf8_boundary(text, MIN(text.len, max_bytes));

    for (size_t i = 0; i < len; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        bool is_c1 = byte == 0xc2 && i + 1 < len && (unsigned char)text.data[i + 1] < 0xa0;

        if (byte == '\n' || byte == '\r' || byte == '\t')
            buffer_add(out, byte == '\n' ? "\\n" : (byte == '\r' ? "\\r" : "\\t"));
        else if (byte < ' ' || byte == 0x7f || is_c1)
            buffer_format(out, "\\u%04x", is_c1 ? (unsigned char)text.data[++i] : byte);
        else
            buffer_append(out, bytes_slice(text, i, i + 1));
    }
    buffer_add(out, len < text.len ? "…" : "");
}

/* Whether a string, written bare in a row, would read as some other value. */
static bool needs_quotes(struct bytes text)
{
    if (text.len == 0 || bytes_is(text, "null") || text.data[0] == '"' || text.data[0] == ' ' ||
        text.data[text.len - 1] == ' ')
        return true;
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] == '\\' && (i + 1 == text.len || strchr("nrtu|", text.data[i + 1])))
            return true;
    }
    return false;
}

static void write_value(struct bytes value, bool is_in_row, size_t max_bytes, struct buffer *out)
{
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer line = {0};

    json_raw_decode(value, &whole);
    if (!json_raw_is_string(value) || (is_in_row && needs_quotes(buffer_bytes(&whole)))) {
        buffer_clear(&whole);
        rpc_add_value(&whole, value);
    }
    write_visibly(buffer_bytes(&whole), max_bytes, &line);
    for (size_t i = 0; i < line.len; i++) {
        buffer_add(out, is_in_row && line.data[i] == '|' ? "\\" : "");
        buffer_append(out, bytes_slice(buffer_bytes(&line), i, i + 1));
    }
}

void table_write_cell(struct bytes value, struct buffer *out)
{
    write_value(value, false, MAX_LONE_CELL_BYTES, out);
}

/* Appends the items, or a member of each. */
static void write_row(struct bytes list, const char *key, size_t max_bytes, struct buffer *out)
{
    struct json_raw_cursor each = {.container = list};

    buffer_add(out, "|");
    while (json_raw_next(&each)) {
        write_value(key ? json_raw_member(each.value, key) : each.value, true, max_bytes, out);
        buffer_add(out, "|");
    }
    buffer_add(out, "\n");
}

/* Of the whole result, of which the table may hold only the first. */
static int64_t count_columns(struct bytes table)
{
    int64_t count;

    if (json_raw_integer(json_raw_member(table, "column_count"), &count))
        return count;
    return (int64_t)members_length(json_raw_member(table, "columns"));
}

static void write_size(struct bytes table, size_t width, int64_t shown, struct buffer *out)
{
    int64_t count = -1;

    json_raw_integer(json_raw_member(table, "row_count"), &count);
    if (count < 0)
        buffer_format(out, "First %" PRId64 " of very many rows", shown);
    else if (shown < count)
        buffer_format(out, "First %" PRId64 " of %" PRId64 " rows", shown, count);
    else
        buffer_format(out, "%" PRId64 " row%s", shown, shown == 1 ? "" : "s");
    if (count_columns(table) > (int64_t)width)
        buffer_format(out, ", first %zu of %" PRId64 " columns", width, count_columns(table));
}

void table_write_text(struct bytes table, struct buffer *out)
{
    struct json_raw_cursor columns = {.container = json_raw_member(table, "columns")};
    struct json_raw_cursor rows = {.container = json_raw_member(table, "rows")};
    struct bytes columns_name = json_raw_member(table, "columns_name");
    size_t width = members_length(columns.container);
    size_t height = members_length(rows.container);
    size_t share = MAX(MAX_TEXT_BYTES / MAX(width * height, 1), LEAST_CELL_BYTES);
    size_t max_bytes = table.len <= MAX_TEXT_BYTES ? SIZE_MAX : share;

    write_row(columns.container, "name", max_bytes, out);
    for (size_t i = 0; i < width; i++)
        buffer_add(out, "|-");
    buffer_add(out, "|\n");
    while (json_raw_next(&rows))
        write_row(rows.value, NULL, max_bytes, out);

    buffer_add(out, "[");
    write_size(table, width, (int64_t)height, out);
    if (columns_name.len > 0) {
        buffer_add(out, ". Columns by ");
        write_value(columns_name, false, LEAST_CELL_BYTES, out);
    }
    buffer_add(out, ". Types: ");
    for (size_t i = 0; json_raw_next(&columns); i++) {
        buffer_add(out, i > 0 ? ", " : "");
        write_value(json_raw_member(columns.value, "type"), false, LEAST_CELL_BYTES, out);
    }
    buffer_add(out, "]\n");
}

/* Appends as many items as fit in `*room`, which is left at 0 if some did not. Returns their
 * count. */
static int64_t copy_items(struct bytes list, size_t *room, struct buffer *out)
{
    struct json_raw_cursor each = {.container = list};
    int64_t count = 0;

    buffer_add(out, "[");
    for (; json_raw_next(&each); count++) {
        if (each.value.len >= *room) {
            *room = 0;
            break;
        }
        *room -= each.value.len + strlen(",");
        members_separate(out);
        rpc_add_value(out, each.value);
    }
    buffer_add(out, "]");
    return count;
}

void table_write_json(struct bytes table, struct buffer *out)
{
    struct bytes columns_name = json_raw_member(table, "columns_name");
    size_t room = MAX_JSON_BYTES;

    buffer_add(out, "{");
    members_add_key(out, "columns");
    if (copy_items(json_raw_member(table, "columns"), &room, out) < count_columns(table))
        MEMBERS_ADD(out, MEMBER_INT("column_count", count_columns(table)));
    if (columns_name.len > 0 && columns_name.len < room) {
        room -= columns_name.len;
        members_add_key(out, "columns_name");
        rpc_add_value(out, columns_name);
    }
    members_add_key(out, "rows");
    copy_items(json_raw_member(table, "rows"), &room, out);
    members_add_key(out, "row_count");
    rpc_add_value(out, json_raw_member(table, "row_count"));
    buffer_add(out, "}");
}
