#include "sessions/kernel/introspection/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"
#include "sessions/kernel/introspection/answers.h"
#include "sessions/kernel/introspection/python.h"
#include "sessions/kernelspec/public.h"

enum {
    TIMEOUT_S = 10
};

struct fetch {
    void (*done)(struct bytes table, void *context);
    void *context;
};

/* Every kernel's first cell waits for this, so the modules' sources stay in a lambda, to be
 * compiled only when a relation is shown. The names are where DuckDB's versions define the class.
 */
void table_prepare(struct kernel *kernel)
{
    AUTO_BUFFER struct buffer expression = {0};
    AUTO_BUFFER struct buffer content = {0};

    if (!catalog_speaks(kernel_spec(kernel), "python"))
        return;
    buffer_add(
        &expression,
        "(lambda text, show: [text.for_type_by_name(name, 'DuckDBPyRelation', show) and None "
        "for name in ('_duckdb', 'duckdb.duckdb', 'duckdb')] and None)"
        "(__import__('IPython').get_ipython().display_formatter.formatters['text/plain'], "
        "lambda relation, printer, is_cycle: ");
    python_add_module(&expression, PYTHON_RELATION_DISPLAY);
    buffer_format(&expression, ".show(relation, printer, %d, %d))", TABLE_MAX_ROWS,
                  TABLE_MAX_BYTES);
    query_write_silent(&content, BYTES(""), expression.data);
    query_post(kernel, buffer_bytes(&content));
}

static bool mentions(struct bytes value, const char *text)
{
    return value.len > 0 && memmem(value.data, value.len, text, strlen(text));
}

bool table_is_likely(const struct kernel *kernel, const struct message *execute_result)
{
    /* A pandas Series, Polars, Arrow, and a DuckDB relation. */
    static const char *const marks[] = {"dtype: ", "shape: (", "pyarrow.", " row)", " rows)"};
    struct bytes data = message_field(execute_result, PART_CONTENT, "data");
    struct bytes text = json_raw_member(data, "text/plain");
    bool likely = mentions(json_raw_member(data, "text/html"), "<table");

    for (size_t i = 0; i < ARRAY_LEN(marks) && !likely; i++)
        likely = mentions(text, marks[i]);
    return likely && catalog_speaks(kernel_spec(kernel), "python");
}

static void on_reply(const struct message *reply, const struct error *err, void *context)
{
    const struct fetch *fetch = context;
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;

    if (!reply || !python_read_answer(reply, &text, &ignored) ||
        !answers_is_table(buffer_bytes(&text)))
        buffer_clear(&text);
    fetch->done(buffer_bytes(&text), fetch->context);
}

struct query *table_fetch(struct kernel *kernel, const struct uuid *execution,
                          int64_t execution_count, int64_t max_rows,
                          void (*done)(struct bytes table, void *context), void *context)
{
    AUTO_FREE char *call =
        alloc_format("describe('%s', %" PRId64 ", %" PRId64 ", %d)", execution->text,
                     execution_count, MIN(max_rows, TABLE_MAX_ROWS), TABLE_MAX_BYTES);
    struct fetch *fetch = alloc_zeroed(sizeof(*fetch));
    struct error ignored;

    *fetch = (struct fetch){done, context};

    struct query *query =
        python_ask(kernel, PYTHON_TABLE, call, TIMEOUT_S, on_reply, fetch, &ignored);
    if (query)
        query_own_context(query);
    else
        free(fetch);
    return query;
}
