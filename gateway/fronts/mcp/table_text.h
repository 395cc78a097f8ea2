#pragma once

#include "protocol/base/buffer.h"

/* A result's table, which is raw JSON as kernel/introspection/table.h promises, for a model to
 * read. */

/* Appends it in Markdown with no padding, and then its size and types. */
void table_write_text(struct bytes table, struct buffer *out);

/* Appends it as JSON, with as many columns and rows as suit one result. */
void table_write_json(struct bytes table, struct buffer *out);

/* Appends a value that stands alone, on one line: a string as its text, and any other as JSON. */
void table_write_cell(struct bytes value, struct buffer *out);
