#pragma once

/* The source of the helpers that run inside kernels, as it was when the program was built. */

extern const char script_python_arrow_stream[];
extern const char script_python_chart[];
extern const char script_python_chart_labels[];
extern const char script_python_columns[];
extern const char script_python_duckdb_types[];
extern const char script_python_formats[];
extern const char script_python_frames[];
extern const char script_python_loader[];
extern const char script_python_pictures[];
extern const char script_python_relation_display[];
extern const char script_python_relations[];
extern const char script_python_result_marks[];
extern const char script_python_result_table[];
extern const char script_python_sql[];
extern const char script_python_sql_binding[];
extern const char script_python_sql_frame[];
extern const char script_python_table[];
extern const char script_python_times[];
extern const char script_python_transfer[];
extern const char script_python_values[];
extern const char script_python_variables[];
extern const char script_r_variables[];
