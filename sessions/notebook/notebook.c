#include "sessions/notebook/notebook.h"

#include <stdio.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/nbformat/ipynb.h"
#include "protocol/nbformat/metadata.h"
#include "sessions/notebook/order.h"
#include "sessions/notebook/table.h"

#define MAX_LANGUAGE_INFO_BYTES (64 * KIB)

static bool load_or_append(struct store *store, int64_t notebook_key, const char *id,
                           struct cell_row *row, struct error *err)
{
    if (!id || !cell_id_is_valid(bytes_of(id))) {
        cell_make_id(row->cell.id);
    } else if (table_find_cell(store, notebook_key, id, row, err)) {
        return table_load_cell(store, row, err);
    } else if (err->kind == ERROR_NOT_FOUND) {
        memcpy(row->cell.id, id, strlen(id) + 1);
    } else {
        return false;
    }
    return order_at_end(store, notebook_key, &row->position, err);
}

/* A Jupyter client may have turned the cell into code without our knowing. */
static void make_code(struct cell *cell)
{
    static const char code[] = "\"code\"";
    struct cell_fields fields = {.cell_type = bytes_of(code), .attachments = BYTES("null")};

    if (cell->type != CELL_CODE && !cell_edit(cell, &fields, &(struct error){0}))
        buffer_clear(&cell->metadata);
}

static bool note_run(struct store *store, int64_t session_key, const struct notebook_run *run,
                     struct cell_row *row, struct error *err)
{
    struct cell *cell = &row->cell;
    struct notebook_row notebook;

    if (!table_open_notebook(store, session_key, &notebook, err) ||
        !load_or_append(store, notebook.key, run->cell_id, row, err))
        return false;
    make_code(cell);
    buffer_clear(&cell->outputs);
    buffer_clear(&cell->execution_count);
    buffer_clear(&cell->source);
    buffer_append(&cell->source, run->source);
    metadata_set_cell_kernel(&cell->metadata, run->kernel);
    row->execution_key = run->execution_key;
    return table_save_cell(store, notebook.key, row, err);
}

bool notebook_note_run(struct store *store, int64_t session_key, const struct notebook_run *run,
                       char cell_id[65], struct error *err)
{
    AUTO_CELL_ROW struct cell_row row = {0};

    if (!store_begin(store, err) ||
        !store_finish(store, note_run(store, session_key, run, &row, err), err))
        return false;
    memcpy(cell_id, row.cell.id, sizeof(row.cell.id));
    return true;
}

void runnable_cells_clear(struct runnable_cells *cells)
{
    for (size_t i = 0; i < cells->count; i++) {
        free((char *)cells->items[i].source.data);
        free(cells->items[i].kernel);
    }
    free(cells->items);
    *cells = (struct runnable_cells){0};
}

static bool select_range(struct store *store, int64_t notebook_key, int64_t first, int64_t last,
                         struct runnable_cells *out, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT id, source, metadata FROM cells WHERE notebook = ? AND type = ? AND "
                   "position BETWEEN ? AND ? ORDER BY position",
                   SQL_INT(notebook_key), SQL_INT(CELL_CODE), SQL_INT(first), SQL_INT(last)));

    while (rows_next(&rows)) {
        AUTO_CELL struct cell cell = {0};

        buffer_append(&cell.source, rows_bytes(&rows, 1));
        if (!cell_is_runnable(&cell))
            continue;

        struct bytes metadata = rows_bytes(&rows, 2);
        struct runnable_cell runnable = {.kernel = metadata_cell_kernel(metadata),
                                         .is_skipped = metadata_has_tag(metadata, "skip-execution"),
                                         .may_raise =
                                             metadata_has_tag(metadata, "raises-exception")};
        snprintf(runnable.id, sizeof(runnable.id), "%s", rows_text(&rows, 0));
        runnable.source.len = cell.source.len;
        runnable.source.data = buffer_take(&cell.source);
        if (out->count == out->capacity) {
            out->capacity = 2 * out->capacity + 4;
            out->items = alloc_resize(out->items, out->capacity, sizeof(runnable));
        }
        out->items[out->count++] = runnable;
    }
    return rows_check(&rows, err);
}

/* Naming a cell again and again must not multiply its source without bound. */
static bool select_ids(struct store *store, int64_t notebook_key, const struct string_list *ids,
                       struct runnable_cells *out, struct error *err)
{
    size_t bytes = 0;

    for (size_t i = 0; i < ids->count; i++) {
        struct cell_row row = {0};
        size_t count = out->count;

        if (!table_find_cell(store, notebook_key, ids->items[i], &row, err) ||
            !select_range(store, notebook_key, row.position, row.position, out, err))
            return false;
        bytes += out->count > count ? out->items[count].source.len : 0;
        if (bytes > IPYNB_MAX_BYTES || i == IPYNB_MAX_CELLS)
            return error_set(err, ERROR_TOO_LARGE, "one run takes at most %d cells and %zu MiB",
                             IPYNB_MAX_CELLS, IPYNB_MAX_BYTES / MIB);
    }
    return true;
}

bool notebook_select(struct store *store, int64_t session_key,
                     const struct cell_selection *selection, struct runnable_cells *out,
                     struct error *err)
{
    struct cell_row first = {.position = 0};
    struct cell_row last = {.position = INT64_MAX};
    struct notebook_row notebook;

    if (selection->ids && (selection->from || selection->to))
        return error_set(err, ERROR_INVALID, "give either \"cells\" or \"from\" and \"to\"");
    if (!table_find_notebook(store, session_key, &notebook, err))
        return false;
    if (selection->ids)
        return select_ids(store, notebook.key, selection->ids, out, err);
    if ((selection->from && !table_find_cell(store, notebook.key, selection->from, &first, err)) ||
        (selection->to && !table_find_cell(store, notebook.key, selection->to, &last, err)))
        return false;
    if (first.position > last.position)
        return error_set(err, ERROR_INVALID, "\"from\" (%s) comes after \"to\" (%s)",
                         selection->from, selection->to);
    return select_range(store, notebook.key, first.position, last.position, out, err);
}

int64_t notebook_edition(struct store *store, int64_t session_key)
{
    struct notebook_row notebook;

    table_find_notebook(store, session_key, &notebook, &(struct error){0});
    return notebook.key;
}

static char *ask_metadata(struct store *store, int64_t session_key, char *(*ask)(struct bytes))
{
    AUTO_BUFFER struct buffer metadata = {0};
    struct notebook_row notebook;
    struct error err;

    if (table_find_notebook(store, session_key, &notebook, &err) &&
        table_read_metadata(store, notebook.key, &metadata, &err))
        return ask(buffer_bytes(&metadata));
    log_warning(NULL, "read a notebook's metadata: %s", err.message);
    return NULL;
}

char *notebook_kernel_name(struct store *store, int64_t session_key)
{
    return ask_metadata(store, session_key, metadata_kernel_name);
}

char *notebook_language(struct store *store, int64_t session_key)
{
    return ask_metadata(store, session_key, metadata_language);
}

static bool note_kernel(struct store *store, int64_t session_key, const struct kernelspec *spec,
                        struct bytes language_info, struct error *err)
{
    AUTO_BUFFER struct buffer metadata = {0};
    struct notebook_row notebook;

    if (!table_open_notebook(store, session_key, &notebook, err) ||
        !table_read_metadata(store, notebook.key, &metadata, err))
        return false;
    return !metadata_note_kernel(&metadata, spec, language_info) ||
           table_write_metadata(store, notebook.key, buffer_bytes(&metadata), err);
}

void notebook_note_kernel(struct store *store, int64_t session_key, const struct kernelspec *spec,
                          struct bytes language_info)
{
    struct error err;

    if (language_info.len > MAX_LANGUAGE_INFO_BYTES)
        language_info = BYTES("");
    if (!store_begin(store, &err) ||
        !store_finish(store, note_kernel(store, session_key, spec, language_info, &err), &err))
        log_warning(NULL, "note a notebook's kernel: %s", err.message);
}
