#include "sessions/kernel/introspection/scripts.h"

#include "protocol/base/embed.h"

EMBED(script_python_arrow_stream, "kernel-shim/python/_cellblock/arrow_stream.py");
EMBED(script_python_chart, "kernel-shim/python/_cellblock/chart.py");
EMBED(script_python_chart_labels, "kernel-shim/python/_cellblock/chart_labels.py");
EMBED(script_python_columns, "kernel-shim/python/_cellblock/columns.py");
EMBED(script_python_duckdb_types, "kernel-shim/python/_cellblock/duckdb_types.py");
EMBED(script_python_formats, "kernel-shim/python/_cellblock/formats.py");
EMBED(script_python_frames, "kernel-shim/python/_cellblock/frames.py");
EMBED(script_python_loader, "kernel-shim/python/_cellblock/__init__.py");
EMBED(script_python_pictures, "kernel-shim/python/_cellblock/pictures.py");
EMBED(script_python_relation_display, "kernel-shim/python/_cellblock/relation_display.py");
EMBED(script_python_relations, "kernel-shim/python/_cellblock/relations.py");
EMBED(script_python_result_marks, "kernel-shim/python/_cellblock/result_marks.py");
EMBED(script_python_result_table, "kernel-shim/python/_cellblock/result_table.py");
EMBED(script_python_sql, "kernel-shim/python/_cellblock/sql.py");
EMBED(script_python_sql_binding, "kernel-shim/python/_cellblock/sql_binding.py");
EMBED(script_python_sql_frame, "kernel-shim/python/_cellblock/sql_frame.py");
EMBED(script_python_table, "kernel-shim/python/_cellblock/table.py");
EMBED(script_python_times, "kernel-shim/python/_cellblock/times.py");
EMBED(script_python_transfer, "kernel-shim/python/_cellblock/transfer.py");
EMBED(script_python_values, "kernel-shim/python/_cellblock/values.py");
EMBED(script_python_variables, "kernel-shim/python/_cellblock/variables.py");
EMBED(script_r_variables, "kernel-shim/r/variables.R");
