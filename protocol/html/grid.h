#pragma once

#include "protocol/base/buffer.h"

/* Writes the cells of an HTML table as rows of Markdown. A cell that spans rows or columns is
 * repeated in each, so that every row can be read alone. */

struct grid_span;

/* Set the first two members, and zero the rest. */
struct grid {
    struct buffer *out;
    size_t spare_bytes; /* for repeats. Past them a cell spans nothing */

    bool has_header;
    size_t column;
    struct grid_span *spans; /* from the rows above, by column */
    size_t span_count;
};

/* `text` is one line. */
void grid_add_cell(struct grid *grid, struct bytes text, size_t columns, size_t rows);

/* Does nothing in a row that has no cell yet. */
void grid_end_row(struct grid *grid);

/* Frees what the grid holds. It may take another table. */
void grid_end(struct grid *grid);
