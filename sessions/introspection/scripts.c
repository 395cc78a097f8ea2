#include "sessions/introspection/scripts.h"

/* `path` starts at the root of the repository, where the build runs. */
#define EMBED(name, path)                             \
    __asm__(".pushsection .rodata." #name ", \"a\"\n" \
            ".global " #name "\n"                     \
            ".hidden " #name "\n" #name ":\n"         \
            ".incbin \"" path "\"\n"                  \
            ".byte 0\n"                               \
            ".popsection")

EMBED(script_python_loader, "kernel-shim/python/_cellblock/__init__.py");
EMBED(script_python_sql, "kernel-shim/python/_cellblock/sql.py");
EMBED(script_python_table, "kernel-shim/python/_cellblock/table.py");
EMBED(script_python_values, "kernel-shim/python/_cellblock/values.py");
