#include "gateway/client/table.h"

#include "gateway/client/console.h"
#include "protocol/base/alloc.h"

enum {
    MAX_CELL_CHARACTERS = 64
};

void table_add_cell(struct string_list *cells, char *text)
{
    AUTO_FREE char *owned = text;
    AUTO_FREE char *shown = console_excerpt(bytes_of(owned ? owned : ""), MAX_CELL_CHARACTERS);

    string_list_add(cells, shown[0] ? shown : "-");
}

void table_write(const struct string_list *cells, size_t columns, struct buffer *out)
{
    AUTO_FREE int *widths = alloc_zeroed(columns * sizeof(*widths));

    for (size_t i = 0; i < cells->count; i++) {
        if ((int)strlen(cells->items[i]) > widths[i % columns])
            widths[i % columns] = (int)strlen(cells->items[i]);
    }
    for (size_t i = 0; i < cells->count; i++) {
        if (i % columns == columns - 1)
            buffer_format(out, "%s\n", cells->items[i]);
        else
            buffer_format(out, "%-*s  ", widths[i % columns], cells->items[i]);
    }
}
