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

/* The reader's source waits in a lambda, to be compiled only when a relation is shown. */
void table_prepare(struct kernel *kernel)
{
    AUTO_BUFFER struct buffer call = {0};

    if (!catalog_speaks(kernel_spec(kernel), "python"))
        return;
    buffer_add(&call, "install(lambda relation: ");
    python_add_module(&call, PYTHON_RELATIONS);
    buffer_format(&call, ".read_while_quick(relation, %d, %d))", TABLE_MAX_ROWS, TABLE_MAX_BYTES);
    python_tell(kernel, PYTHON_RELATION_DISPLAY, call.data);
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

struct query *table_fetch(struct kernel *kernel, int64_t execution_count, int64_t max_rows,
                          void (*done)(struct bytes table, void *context), void *context)
{
    AUTO_FREE char *call = alloc_format("describe(%" PRId64 ", %" PRId64 ", %d)", execution_count,
                                        MIN(max_rows, TABLE_MAX_ROWS), TABLE_MAX_BYTES);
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
