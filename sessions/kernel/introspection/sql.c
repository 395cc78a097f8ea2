#include "sessions/kernel/introspection/sql.h"

#include "protocol/nbformat/sql_options.h"
#include "sessions/kernel/introspection/python.h"
#include "sessions/kernel/introspection/table.h"

char *sql_to_python(struct bytes sql, const char *options)
{
    AUTO_BUFFER struct buffer parameters = {0};
    AUTO_BUFFER struct buffer variable = {0};
    struct buffer cell = {0};

    sql_options_to_python(options, &parameters, &variable, &(struct error){0});

    /* The SQL comes first, for those who read the kernel's history. */
    buffer_add(&cell, "(lambda sql, parameters, helper: helper.run(sql");
    buffer_format(&cell, ", %d, %d, parameters, '%s'))(\n    ", TABLE_MAX_ROWS, TABLE_MAX_BYTES,
                  buffer_bytes(&variable).data);
    python_add_literal(&cell, sql);
    buffer_format(&cell, ",\n    %s,\n    ", parameters.len > 0 ? parameters.data : "None");
    python_add_module(&cell, PYTHON_SQL);
    buffer_add(&cell, ",\n)");
    return buffer_take(&cell);
}
