#include "sessions/introspection/scripts.h"

#include "protocol/base/embed.h"

EMBED(script_python_chart, "kernel-shim/python/_cellblock/chart.py");
EMBED(script_python_formats, "kernel-shim/python/_cellblock/formats.py");
EMBED(script_python_loader, "kernel-shim/python/_cellblock/__init__.py");
EMBED(script_python_sql, "kernel-shim/python/_cellblock/sql.py");
EMBED(script_python_table, "kernel-shim/python/_cellblock/table.py");
EMBED(script_python_values, "kernel-shim/python/_cellblock/values.py");
EMBED(script_python_variables, "kernel-shim/python/_cellblock/variables.py");
EMBED(script_r_variables, "kernel-shim/r/variables.R");
