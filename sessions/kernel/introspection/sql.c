#include "sessions/kernel/introspection/sql.h"

#include "sessions/kernel/introspection/python.h"
#include "sessions/kernel/introspection/table.h"

char *sql_to_python(struct bytes sql)
{
    struct buffer cell = {0};

    /* The SQL comes first, for those who read the kernel's history. */
    buffer_add(&cell, "(lambda sql, helper: helper.run(sql");
    buffer_format(&cell, ", %d, %d))(\n    ", TABLE_MAX_ROWS, TABLE_MAX_BYTES);
    python_add_literal(&cell, sql);
    buffer_add(&cell, ",\n    ");
    python_add_module(&cell, PYTHON_SQL);
    buffer_add(&cell, ",\n)");
    return buffer_take(&cell);
}
