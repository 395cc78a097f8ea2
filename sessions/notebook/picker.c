#include "sessions/notebook/picker.h"

#include <stdio.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/nbformat/ipynb.h"
#include "protocol/nbformat/metadata.h"
#include "protocol/nbformat/sql_options.h"
#include "sessions/notebook/notebook.h"
#include "sessions/notebook/order.h"
#include "sessions/notebook/table.h"

struct cell_picker {
    struct store *store;
    int64_t session_key;
    int64_t notebook_key;
    struct string_list ids;
    int64_t *keys; /* in their place, for a range */
    size_t count;
    size_t next;
};

void runnable_cell_clear(struct runnable_cell *cell)
{
    buffer_clear(&cell->source);
    free(cell->kernel);
    free(cell->sql);
    *cell = (struct runnable_cell){0};
}

static bool list_range(struct cell_picker *picker, const struct notebook_row *notebook,
                       const char *from, const char *to, struct error *err)
{
    struct cell_row first = {.position = 0};
    struct cell_row last = {.position = INT64_MAX};

    if ((from && !table_find_cell(picker->store, notebook->key, from, &first, err)) ||
        (to && !table_find_cell(picker->store, notebook->key, to, &last, err)))
        return false;
    if (first.position > last.position)
        return error_set(err, ERROR_INVALID, "\"from\" (%s) comes after \"to\" (%s)", from, to);
    return order_list(picker->store, notebook->key, first.position, last.position,
                      (size_t)notebook->cell_count, &picker->keys, &picker->count, err);
}

static bool start(struct cell_picker *picker, const struct cell_selection *selection,
                  struct error *err)
{
    struct notebook_row notebook;

    if (selection->ids && (selection->from || selection->to))
        return error_set(err, ERROR_INVALID, "give either \"cells\" or \"from\" and \"to\"");
    if (!table_find_notebook(picker->store, picker->session_key, &notebook, err))
        return false;
    picker->notebook_key = notebook.key;
    if (!selection->ids)
        return list_range(picker, &notebook, selection->from, selection->to, err);
    if (selection->ids->count > IPYNB_MAX_CELLS)
        return error_set(err, ERROR_TOO_LARGE, "one run takes at most %d cells", IPYNB_MAX_CELLS);
    string_list_extend(&picker->ids, selection->ids);
    picker->count = picker->ids.count;
    return true;
}

struct cell_picker *cell_picker_new(struct store *store, int64_t session_key,
                                    const struct cell_selection *selection, struct error *err)
{
    struct cell_picker *picker = alloc_zeroed(sizeof(*picker));

    picker->store = store;
    picker->session_key = session_key;
    if (start(picker, selection, err))
        return picker;
    cell_picker_free(picker);
    return NULL;
}

void cell_picker_free(struct cell_picker *picker)
{
    if (!picker)
        return;
    string_list_clear(&picker->ids);
    free(picker->keys);
    free(picker);
}

static bool read_cell(const struct cell_picker *picker, int64_t key, struct runnable_cell *out,
                      struct error *err)
{
    AUTO_CELL struct cell cell = {0};
    AUTO_ROWS struct rows rows = store_read(
        picker->store, SQL("SELECT id, source, metadata FROM cells WHERE key = ? AND type = ?",
                           SQL_INT(key), SQL_INT(CELL_CODE)));

    if (!rows_next(&rows))
        return rows_check(&rows, err);

    struct bytes metadata = rows_bytes(&rows, 2);
    buffer_append(&cell.source, rows_bytes(&rows, 1));
    if (!cell_is_runnable(&cell) || (picker->keys && metadata_has_tag(metadata, "skip-execution")))
        return true;
    *out = (struct runnable_cell){.source = cell.source,
                                  .kernel = metadata_cell_kernel(metadata),
                                  .sql = sql_options_of_cell(metadata),
                                  .may_raise = metadata_has_tag(metadata, "raises-exception")};
    cell.source = (struct buffer){0};
    snprintf(out->id, sizeof(out->id), "%s", rows_text(&rows, 0));
    return true;
}

bool cell_picker_next(struct cell_picker *picker, struct runnable_cell *cell, bool *is_done,
                      struct error *err)
{
    struct cell_row row = {0};

    *is_done = picker->next == picker->count;
    if (*is_done)
        return picker->count == 0 ||
               notebook_edition(picker->store, picker->session_key) == picker->notebook_key ||
               error_set(err, ERROR_CONFLICT, "the notebook was replaced meanwhile");

    size_t index = picker->next++;
    if (picker->keys)
        return read_cell(picker, picker->keys[index], cell, err);
    return table_find_cell(picker->store, picker->notebook_key, picker->ids.items[index], &row,
                           err) &&
           read_cell(picker, row.key, cell, err);
}
