#pragma once

#include "protocol/base/string_list.h"

/* Reads which program a command, a script or a venv names. The caller frees each `char *`. */

/* The index of the program that `words`, which is not empty, runs through env(1); or 0. */
size_t interpreter_skip_env(const struct string_list *words);

/* From a script's first line, or NULL. */
char *interpreter_of_script(const char *text);

/* From pyvenv.cfg: the directory of the interpreter that the venv was made from, or NULL. */
char *interpreter_home_of_venv(const char *text);
