#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/string_list.h"

/* Tables for a terminal. The cells are listed row by row, beginning with the headings. */

/* Takes `text`, which may be NULL, and adds its start. */
void table_add_cell(struct string_list *cells, char *text);

void table_write(const struct string_list *cells, size_t columns, struct buffer *out);
