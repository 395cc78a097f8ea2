#include "protocol/nbformat/ipynb.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/nbformat/layout.h"
#include "protocol/nbformat/sql_cell.h"

void ipynb_clear(struct ipynb *notebook)
{
    for (size_t i = 0; i < notebook->count; i++)
        cell_clear(&notebook->cells[i]);
    free(notebook->cells);
    buffer_clear(&notebook->metadata);
    *notebook = (struct ipynb){0};
}

struct cell *ipynb_insert(struct ipynb *notebook, size_t index)
{
    if (notebook->count == notebook->capacity) {
        notebook->capacity = 2 * notebook->capacity + 16;
        notebook->cells = alloc_resize(notebook->cells, notebook->capacity, sizeof(struct cell));
    }

    struct cell *cell = &notebook->cells[index];
    memmove(cell + 1, cell, (notebook->count++ - index) * sizeof(*cell));
    *cell = (struct cell){0};
    cell_make_id(cell->id);
    return cell;
}

void ipynb_write_cell(const struct cell *cell, size_t index, struct buffer *out)
{
    AUTO_BUFFER struct buffer compact = {0};
    AUTO_BUFFER struct buffer source = {0};
    AUTO_BUFFER struct buffer metadata = {0};
    struct cell shown = *cell;

    if (sql_cell_export(cell, &source, &metadata)) {
        shown.source = source;
        shown.metadata = metadata;
    }
    buffer_add(&compact, "{");
    cell_add_members(&shown, &compact);
    buffer_add(&compact, "}");
    buffer_add(out, index == 0 ? "{\n \"cells\": [\n  " : ",\n  ");
    layout_cell(buffer_bytes(&compact), 2, out);
}

void ipynb_write_end(struct bytes metadata, size_t cell_count, struct buffer *out)
{
    buffer_add(out, cell_count == 0 ? "{\n \"cells\": []" : "\n ]");
    buffer_add(out, ",\n \"metadata\": ");
    layout_value(metadata.len > 0 ? metadata : BYTES("{}"), 1, out);
    buffer_add(out, ",\n \"nbformat\": 4,\n \"nbformat_minor\": 5\n}\n");
}

void ipynb_write(const struct ipynb *notebook, struct buffer *out)
{
    for (size_t i = 0; i < notebook->count; i++)
        ipynb_write_cell(&notebook->cells[i], i, out);
    ipynb_write_end(buffer_bytes(&notebook->metadata), notebook->count, out);
}
