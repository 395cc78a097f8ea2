#pragma once

#include "protocol/base/buffer.h"

/* Lays out raw JSON as Jupyter does in its files, so that diffs stay small: one value to a line,
 * indented by one space for each level. `level` is that of the line on which the value starts. */

/* Changes nothing but white space. */
void layout_value(struct bytes value, size_t level, struct buffer *out);

/* Takes an object from cell_add_members. It also makes lists of lines from the source and from
 * text in the outputs, and sorts the keys of each output and of its data. */
void layout_cell(struct bytes cell, size_t level, struct buffer *out);

/* A whole file, from any object. Its cells are as above, and the keys of metadata are sorted too.
 */
void layout_notebook(struct bytes notebook, struct buffer *out);

/* The length of the first line of `text`, and in `*break_len` that of the line break after it.
 * Lines break where Python's str.splitlines breaks them. */
size_t layout_line_len(struct bytes text, size_t *break_len);
