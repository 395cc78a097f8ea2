#include "protocol/html/grid.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"

/* HTML's own limits on a span. */
enum {
    MAX_COLUMNS = 1000,
    MAX_ROWS = 65534,
};

struct grid_span {
    struct buffer text;
    size_t rows_left;
};

static void write_cell(struct grid *grid, struct bytes text)
{
    if (grid->column++ == 0) {
        buffer_end_line(grid->out);
        buffer_add(grid->out, "|");
    }
    for (const char *bar; (bar = memchr(text.data, '|', text.len));) {
        size_t len = (size_t)(bar - text.data);

        buffer_append(grid->out, bytes_slice(text, 0, len));
        buffer_add(grid->out, "\\|");
        text = bytes_slice(text, len + 1, text.len);
    }
    buffer_append(grid->out, text);
    buffer_add(grid->out, "|");
}

static bool is_spanned(const struct grid *grid, size_t column)
{
    return column < grid->span_count && grid->spans[column].rows_left > 0;
}

static void write_spanned(struct grid *grid)
{
    while (is_spanned(grid, grid->column)) {
        struct grid_span *span = &grid->spans[grid->column];

        span->rows_left--;
        write_cell(grid, buffer_bytes(&span->text));
    }
}

static void span_down(struct grid *grid, struct bytes text, size_t rows)
{
    if (grid->column >= grid->span_count) {
        grid->spans = alloc_resize(grid->spans, grid->column + 1, sizeof(*grid->spans));
        while (grid->span_count <= grid->column)
            grid->spans[grid->span_count++] = (struct grid_span){0};
    }

    struct grid_span *span = &grid->spans[grid->column];
    buffer_clear(&span->text);
    buffer_append(&span->text, text);
    span->rows_left = rows - 1;
}

void grid_add_cell(struct grid *grid, struct bytes text, size_t columns, size_t rows)
{
    write_spanned(grid);
    columns = MIN(MAX(columns, 1), MAX_COLUMNS);
    rows = grid->column + columns > MAX_COLUMNS ? 1 : MIN(MAX(rows, 1), MAX_ROWS);

    /* A short row below needs empty cells to reach the span. */
    uint64_t cost = (uint64_t)(columns * rows - 1) * (text.len + 1) + (rows - 1) * grid->column;
    if (cost > grid->spare_bytes)
        columns = rows = 1;
    else
        grid->spare_bytes -= cost;
    for (size_t i = 0; i < columns; i++) {
        if (rows > 1)
            span_down(grid, text, rows);
        write_cell(grid, text);
    }
}

void grid_end_row(struct grid *grid)
{
    if (grid->column == 0)
        return;
    for (write_spanned(grid); grid->column < grid->span_count; write_spanned(grid))
        write_cell(grid, BYTES(""));
    while (grid->span_count > 0 && !is_spanned(grid, grid->span_count - 1))
        buffer_clear(&grid->spans[--grid->span_count].text);
    buffer_add(grid->out, "\n");
    for (size_t i = 0; !grid->has_header && i < grid->column; i++)
        buffer_add(grid->out, i + 1 < grid->column ? "|-" : "|-|\n");
    grid->has_header = true;
    grid->column = 0;
}

void grid_end(struct grid *grid)
{
    grid_end_row(grid);
    while (grid->span_count > 0)
        buffer_clear(&grid->spans[--grid->span_count].text);
    free(TAKE(grid->spans));
    grid->has_header = false;
}
