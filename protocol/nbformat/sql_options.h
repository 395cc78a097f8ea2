#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* What a SQL cell has beside its text: the JSON object {"parameters"?, "result_variable"?}. It is
 * carried as text, since parsing would round its numbers, and NULL stands for an empty one. A cell
 * keeps the same members in metadata.cellblock. */

#define SQL_OPTIONS_MAX_BYTES MIB

/* From a request's members, of which either may be NULL. `parameters` is JSON text. The caller
 * frees `*options`. */
bool sql_options_make(const char *parameters, const char *variable, char **options,
                      struct error *err);

/* Those of a cell, unchecked, with any members of `overrides` in their place. The caller frees
 * them.
 */
char *sql_options_of_cell(struct bytes metadata);
char *sql_options_merge(const char *options, const char *overrides);

/* Replaces those of a cell. */
void sql_options_set(struct buffer *metadata, const char *options);

/* Checks them, and appends the parameters as a Python expression and the variable's name. Nothing
 * is appended for one that is absent. */
bool sql_options_to_python(const char *options, struct buffer *parameters, struct buffer *variable,
                           struct error *err);
bool sql_options_check(const char *options, struct error *err);
