#include "sessions/introspection/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_raw.h"
#include "sessions/asides.h"
#include "sessions/catalog.h"
#include "sessions/introspection/answers.h"
#include "sessions/introspection/python.h"

enum {
    TIMEOUT_S = 10
};

struct fetch {
    void (*done)(struct bytes table, void *context);
    void *context;
};

static bool mentions(struct bytes value, const char *text)
{
    return value.len > 0 && memmem(value.data, value.len, text, strlen(text));
}

bool table_is_likely(const struct kernel *kernel, const struct message *execute_result)
{
    /* A pandas Series, anything of Polars, and a DuckDB relation, whether escaped or not. */
    static const char *const marks[] = {"dtype: ", "shape: (", "┌─", "\\u250c\\u2500"};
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
    int64_t cell_ms = clock_now_ms() - kernel_asides(kernel)->last_cell_at_ms;
    AUTO_FREE char *call =
        alloc_format("describe(%" PRId64 ", %" PRId64 ", %d, %" PRId64 ")", execution_count,
                     MIN(max_rows, TABLE_MAX_ROWS), TABLE_MAX_BYTES, cell_ms);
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
