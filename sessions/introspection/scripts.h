#pragma once

/* The source of the helpers that run inside kernels, as it was when the program was built. */

extern const char script_python_chart[];
extern const char script_python_formats[];
extern const char script_python_loader[];
extern const char script_python_sql[];
extern const char script_python_table[];
extern const char script_python_values[];
extern const char script_python_variables[];
extern const char script_r_variables[];
