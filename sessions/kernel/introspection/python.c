#include "sessions/kernel/introspection/python.h"

#include "protocol/base/json_raw.h"
#include "sessions/kernel/introspection/scripts.h"

#define SOURCE(name)                \
    {                               \
#name, script_python_##name \
    }
#define FRAMES SOURCE(values), SOURCE(times), SOURCE(columns), SOURCE(frames)
#define RESULTS FRAMES, SOURCE(table), SOURCE(result_marks), SOURCE(result_table)
#define RELATIONS SOURCE(values), SOURCE(table), SOURCE(duckdb_types), SOURCE(relations)

enum {
    MAX_SOURCES = 16
};

/* Each module comes last, after those that it imports. */
static const struct source {
    const char *name, *text;
} sources[][MAX_SOURCES + 1] = {
    [PYTHON_TABLE] = {RESULTS},
    [PYTHON_RELATION_DISPLAY] = {RELATIONS, SOURCE(relation_display)},
    [PYTHON_SQL] = {RELATIONS, SOURCE(sql_binding), SOURCE(sql_frame), SOURCE(sql)},
    [PYTHON_ARROW] = {RESULTS, SOURCE(arrow_stream)},
    [PYTHON_TRANSFER] = {SOURCE(transfer)},
    [PYTHON_VARIABLES] = {FRAMES, SOURCE(variables)},
    [PYTHON_FORMATS] = {FRAMES, SOURCE(table), SOURCE(chart_labels), SOURCE(chart),
                        SOURCE(pictures), SOURCE(formats)},
};

void python_add_literal(struct buffer *out, struct bytes text)
{
    size_t plain_from = 0;

    buffer_add(out, "b'");
    for (size_t i = 0; i < text.len; i++) {
        unsigned char byte = (unsigned char)text.data[i];

        if (byte >= ' ' && byte <= '~' && byte != '\\' && byte != '\'')
            continue;
        buffer_append(out, bytes_slice(text, plain_from, i));
        if (byte == '\n')
            buffer_add(out, "\\n");
        else
            buffer_format(out, "\\x%02x", byte);
        plain_from = i + 1;
    }
    buffer_append(out, bytes_slice(text, plain_from, text.len));
    buffer_add(out, "'");
}

void python_add_module(struct buffer *out, enum python_module module)
{
    /* The user may have given the name `exec` to something else. */
    buffer_add(out, "(lambda scope: __import__('builtins').exec(");
    python_add_literal(out, bytes_of(script_python_loader));
    buffer_add(out, ", scope) or scope['load'])({})(");
    for (const struct source *source = sources[module]; source->name; source++) {
        buffer_format(out, "%s=", source->name);
        python_add_literal(out, bytes_of(source->text));
        buffer_add(out, ", ");
    }
    buffer_add(out, ")");
}

/* The cell is empty. Its user_expressions are answered in the reply, so they touch neither `_`
 * nor the last traceback, and IPython does not search them for magics. */
static void add_request(struct buffer *content, enum python_module module, const char *call)
{
    AUTO_BUFFER struct buffer expression = {0};

    python_add_module(&expression, module);
    buffer_format(&expression, ".%s", call);
    query_write_silent(content, BYTES(""), expression.data);
}

struct query *
python_ask(struct kernel *kernel, enum python_module module, const char *call, double timeout_s,
           void (*done)(const struct message *reply, const struct error *err, void *context),
           void *context, struct error *err)
{
    AUTO_BUFFER struct buffer content = {0};

    add_request(&content, module, call);
    return query_send(kernel, "execute_request", buffer_bytes(&content), timeout_s, done, context,
                      err);
}

bool python_read_answer(const struct message *reply, struct buffer *out, struct error *err)
{
    struct bytes answer =
        json_raw_member(message_field(reply, PART_CONTENT, "user_expressions"), "answer");
    struct bytes text = json_raw_member(json_raw_member(answer, "data"), "text/plain");
    AUTO_BUFFER struct buffer cause = {0};

    if (json_raw_is_string(text)) {
        json_raw_decode(text, out);
        return true;
    }
    if (answer.len == 0)
        return error_set(err, ERROR_CONFLICT, "the kernel does not evaluate user_expressions");
    json_raw_decode(json_raw_member(answer, "ename"), &cause);
    buffer_add(&cause, ": ");
    json_raw_decode(json_raw_member(answer, "evalue"), &cause);
    return error_set(err, ERROR_CONFLICT, "the kernel failed to answer: %s", cause.data);
}
