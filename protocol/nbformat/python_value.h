#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* Appends a Python expression for the raw JSON of a SQL cell's parameters, from which DuckDB binds
 * exactly those values. docs/languages.md gives the forms. It names no variable, and no text of the
 * JSON's can be taken for code. A value that DuckDB would round is an ERROR_INVALID. */
bool python_value_add(struct buffer *out, struct bytes json, struct error *err);

/* Appends `text` as the inside of a Python string that `quotes` double quotes, 1 or 3, delimit. */
void python_value_add_text(struct buffer *out, struct bytes text, int quotes);
