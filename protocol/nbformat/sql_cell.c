#include "protocol/nbformat/sql_cell.h"

#include <stdlib.h>
#include <strings.h>

#include "protocol/base/alloc.h"
#include "protocol/base/embed.h"
#include "protocol/base/json_raw.h"
#include "protocol/nbformat/metadata.h"
#include "protocol/nbformat/python_value.h"
#include "protocol/nbformat/sql_options.h"

#define OPENING "\"\"\"\\\n"
#define CLOSING "\"\"\""

/* The kernel runs the same two functions for a SQL cell. */
EMBED(sql_cell_binding, "kernel-shim/python/_cellblock/sql_binding.py");
EMBED(sql_cell_frame, "kernel-shim/python/_cellblock/sql_frame.py");
extern const char sql_cell_binding[], sql_cell_frame[];

/* The Python on each side of the SQL. */
struct frame {
    struct buffer before;
    struct buffer after;
};

static void frame_clear(struct frame *frame)
{
    buffer_clear(&frame->before);
    buffer_clear(&frame->after);
}

static void add_function(struct buffer *out, const char *module)
{
    buffer_format(out, "%s\n\n", strstr(module, "\ndef "));
}

static bool plan_frame(struct frame *frame, const char *options)
{
    AUTO_BUFFER struct buffer values = {0};
    AUTO_BUFFER struct buffer name = {0};

    if (!sql_options_to_python(options, &values, &name, &(struct error){0}))
        return false;
    buffer_add(&frame->before, "import duckdb\n\n");
    if (values.len > 0)
        add_function(&frame->before, sql_cell_binding);
    if (name.len > 0)
        add_function(&frame->before, sql_cell_frame);
    buffer_add(&frame->after, CLOSING ")");
    if (values.len > 0) {
        buffer_add(&frame->before, "_statements = duckdb.extract_statements(" OPENING);
        buffer_format(&frame->after,
                      "\n_parameters = %s\n"
                      "for _statement, _values in zip(_statements, _share(_statements, "
                      "_parameters)):\n"
                      "    _rows = duckdb.sql(_statement, params=_values)\n%s",
                      values.data, name.len > 0 ? "" : "_rows");
    } else {
        buffer_format(&frame->before, "%sduckdb.sql(" OPENING, name.len > 0 ? "_rows = " : "");
        buffer_add(&frame->after, name.len > 0 ? "\n" : "");
    }
    if (name.len > 0)
        buffer_format(&frame->after, "%s = _to_frame(_rows)\n%s", name.data, name.data);
    return true;
}

bool sql_cell_export(const struct cell *cell, struct buffer *source, struct buffer *metadata)
{
    AUTO_FREE char *kernel = metadata_cell_kernel(buffer_bytes(&cell->metadata));

    if (cell->type != CELL_CODE || !kernel || strcasecmp(kernel, "sql") != 0)
        return false;

    AUTO_FREE char *options = sql_options_of_cell(buffer_bytes(&cell->metadata));
    CLEANUP(frame_clear) struct frame frame = {0};
    AUTO_BUFFER struct buffer mark = {0};

    if (!plan_frame(&frame, options))
        return false;
    buffer_append(source, buffer_bytes(&frame.before));
    python_value_add_text(source, buffer_bytes(&cell->source), 3);
    buffer_append(source, buffer_bytes(&frame.after));

    json_raw_add_string(&mark, bytes_of(options ?: "{}"));
    buffer_append(metadata, buffer_bytes(&cell->metadata));
    metadata_set_own(metadata, "sql", buffer_bytes(&mark));
    metadata_set_cell_kernel(metadata, NULL);
    sql_options_set(metadata, NULL);
    return true;
}

/* Fails for any escape that python_value_add_text does not write, and for the string's end. */
static bool unescape(struct bytes text, struct buffer *out)
{
    for (size_t i = 0; i < text.len; i++) {
        struct bytes rest = bytes_slice(text, i, text.len);
        char byte = text.data[i];

        if (bytes_starts_with(rest, "\\\\") || bytes_starts_with(rest, "\\\"")) {
            byte = text.data[++i];
        } else if (bytes_starts_with(rest, "\\x") && rest.len >= 4) {
            char digits[] = {rest.data[2], rest.data[3], '\0'};

            if (strspn(digits, "01") == 0 || strspn(digits, "0123456789abcdef") != 2)
                return false;
            byte = (char)strtol(digits, NULL, 16);
            i += 3;
        } else if (byte == '\\' || bytes_starts_with(rest, CLOSING) || bytes_is(rest, "\"")) {
            return false;
        }
        buffer_append(out, (struct bytes){&byte, 1});
    }
    return true;
}

static bool extract(struct bytes source, const char *options, struct buffer *sql)
{
    CLEANUP(frame_clear) struct frame frame = {0};

    while (bytes_ends_with(source, "\n"))
        source.len--;
    return plan_frame(&frame, options) && source.len >= frame.before.len + frame.after.len &&
           bytes_starts_with(source, frame.before.data) &&
           bytes_ends_with(source, frame.after.data) &&
           unescape(bytes_slice(source, frame.before.len, source.len - frame.after.len), sql);
}

void sql_cell_import(struct cell *cell)
{
    struct bytes ours = json_raw_member(buffer_bytes(&cell->metadata), "cellblock");
    struct bytes mark = json_raw_member(ours, "sql");
    AUTO_BUFFER struct buffer options = {0};
    AUTO_BUFFER struct buffer sql = {0};

    if (cell->type != CELL_CODE || !json_raw_is_string(mark))
        return;
    json_raw_decode(mark, &options);

    bool is_sql = extract(buffer_bytes(&cell->source), buffer_bytes(&options).data, &sql);
    metadata_set_cell_kernel(&cell->metadata, is_sql ? "sql" : "python");
    metadata_set_own(&cell->metadata, "sql", BYTES(""));
    if (!is_sql)
        return;
    sql_options_set(&cell->metadata, options.data);
    buffer_clear(&cell->source);
    buffer_append(&cell->source, buffer_bytes(&sql));
}
