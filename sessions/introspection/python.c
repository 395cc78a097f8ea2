#include "sessions/introspection/python.h"

#include "protocol/base/json_raw.h"
#include "sessions/introspection/scripts.h"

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

static void add_source(struct buffer *out, const char *name, const char *source)
{
    buffer_format(out, "%s=", name);
    python_add_literal(out, bytes_of(source));
    buffer_add(out, ", ");
}

void python_add_module(struct buffer *out, enum python_module module)
{
    /* The user may have given the name `exec` to something else. */
    buffer_add(out, "(lambda scope: __import__('builtins').exec(");
    python_add_literal(out, bytes_of(script_python_loader));
    buffer_add(out, ", scope) or scope['load'])({})(");
    add_source(out, "values", script_python_values);
    if (module == PYTHON_VARIABLES) {
        add_source(out, "variables", script_python_variables);
    } else if (module == PYTHON_FORMATS) {
        add_source(out, "chart", script_python_chart);
        add_source(out, "formats", script_python_formats);
    } else {
        add_source(out, "table", script_python_table);
    }
    if (module == PYTHON_SQL)
        add_source(out, "sql", script_python_sql);
    buffer_add(out, ")");
}

/* The cell is empty. Its user_expressions are answered in the reply, so they touch neither `_`
 * nor the last traceback. */
struct query *
python_ask(struct kernel *kernel, enum python_module module, const char *call, double timeout_s,
           void (*done)(const struct message *reply, const struct error *err, void *context),
           void *context, struct error *err)
{
    AUTO_BUFFER struct buffer expression = {0};
    AUTO_BUFFER struct buffer content = {0};

    python_add_module(&expression, module);
    buffer_format(&expression, ".%s", call);
    buffer_add(&content, "{" QUERY_SILENTLY ",\"code\":\"\",\"user_expressions\":{\"answer\":");
    json_raw_add_string(&content, buffer_bytes(&expression));
    buffer_add(&content, "}}");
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
