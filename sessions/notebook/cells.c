#include "sessions/notebook/cells.h"

#include <inttypes.h>

#include "protocol/nbformat/ipynb.h"
#include "sessions/notebook/order.h"
#include "sessions/notebook/table.h"

static bool place_after(struct store *store, int64_t notebook_key, const char *id,
                        struct cell_row *row, struct error *err)
{
    struct cell_row before = {0};

    if (!table_find_cell(store, notebook_key, id, &before, err)) {
        if (err->kind == ERROR_NOT_FOUND)
            err->kind = ERROR_INVALID;
        return error_wrap(err, "\"after\"");
    }
    if (before.key == row->key)
        return error_set(err, ERROR_INVALID, "\"after\" names the cell itself");
    return order_after(store, notebook_key, before.position, &row->position, err);
}

static bool place(struct store *store, const struct notebook_row *notebook,
                  const struct cell_change *change, struct cell_row *row, struct error *err)
{
    int64_t others = notebook->cell_count - (row->key != 0);

    if (change->index && change->after)
        return error_set(err, ERROR_INVALID, "give either \"index\" or \"after\"");
    if (change->after)
        return place_after(store, notebook->key, change->after, row, err);
    if (!change->index)
        return row->key || order_at_end(store, notebook->key, &row->position, err);
    if (*change->index < 0 || *change->index > others)
        return error_set(err, ERROR_INVALID, "\"index\" must be from 0 to %" PRId64, others);
    return order_at_index(store, notebook->key, *change->index, row->key, &row->position, err);
}

/* Running code can take a notebook past its limits, so only growth is refused. */
static bool check_growth(struct store *store, int64_t session_key,
                         const struct notebook_row *before, struct error *err)
{
    struct notebook_row after;

    if (!table_find_notebook(store, session_key, &after, err))
        return false;
    if (after.cell_count > before->cell_count && after.cell_count > IPYNB_MAX_CELLS)
        return error_set(err, ERROR_TOO_LARGE, "the notebook would have more than %d cells",
                         IPYNB_MAX_CELLS);
    if (after.bytes > before->bytes && after.bytes > (int64_t)IPYNB_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "the notebook would be larger than %zu MiB",
                         IPYNB_MAX_BYTES / MIB);
    return true;
}

static bool apply(struct store *store, const struct notebook_row *notebook,
                  const struct cell_change *change, struct cell_row *row, struct error *err)
{
    if (!cell_edit(&row->cell, &change->fields, err) || !place(store, notebook, change, row, err))
        return false;
    if (row->cell.type != CELL_CODE)
        row->execution_key = row->shared_until = 0;
    return table_save_cell(store, notebook->key, row, err);
}

static bool add(struct store *store, int64_t session_key, const char id[CELL_ID_SIZE],
                const struct cell_change *change, struct error *err)
{
    AUTO_CELL_ROW struct cell_row row = {0};
    struct notebook_row notebook;

    if (!table_open_notebook(store, session_key, &notebook, err))
        return false;
    if (table_find_cell(store, notebook.key, id, &row, err))
        return error_set(err, ERROR_CONFLICT, "there is already a cell %s", id);
    memcpy(row.cell.id, id, sizeof(row.cell.id));
    return err->kind == ERROR_NOT_FOUND && apply(store, &notebook, change, &row, err) &&
           check_growth(store, session_key, &notebook, err);
}

bool cells_add(struct store *store, int64_t session_key, char id[CELL_ID_SIZE],
               const struct cell_change *change, struct error *err)
{
    if (!id[0])
        cell_make_id(id);
    return store_begin(store, err) &&
           store_finish(store, add(store, session_key, id, change, err), err);
}

static bool edit(struct store *store, int64_t session_key, const char *id,
                 const struct cell_change *change, struct error *err)
{
    AUTO_CELL_ROW struct cell_row row = {0};
    struct notebook_row notebook;

    return table_find_notebook(store, session_key, &notebook, err) &&
           table_find_cell(store, notebook.key, id, &row, err) &&
           table_load_cell(store, &row, err) && apply(store, &notebook, change, &row, err) &&
           check_growth(store, session_key, &notebook, err);
}

bool cells_change(struct store *store, int64_t session_key, const char *id,
                  const struct cell_change *change, struct error *err)
{
    return store_begin(store, err) &&
           store_finish(store, edit(store, session_key, id, change, err), err);
}

bool cells_delete(struct store *store, int64_t session_key, const char *id, struct error *err)
{
    struct notebook_row notebook;
    struct cell_row row = {0};

    return table_find_notebook(store, session_key, &notebook, err) &&
           table_find_cell(store, notebook.key, id, &row, err) &&
           store_write(store, SQL("DELETE FROM cells WHERE key = ?", SQL_INT(row.key)), err);
}
