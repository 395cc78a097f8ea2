#include "sessions/notebook/table.h"

#include <stdio.h>

bool table_find_notebook(struct store *store, int64_t session_key, struct notebook_row *notebook,
                         struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT key, cell_count, bytes FROM notebooks WHERE session = ?",
                              SQL_INT(session_key)));

    *notebook = (struct notebook_row){0};
    if (rows_next(&rows))
        *notebook =
            (struct notebook_row){rows_int(&rows, 0), rows_int(&rows, 1), rows_int(&rows, 2)};
    return rows_check(&rows, err);
}

bool table_open_notebook(struct store *store, int64_t session_key, struct notebook_row *notebook,
                         struct error *err)
{
    if (!table_find_notebook(store, session_key, notebook, err))
        return false;
    if (notebook->key)
        return true;
    if (!store_write(store,
                     SQL("INSERT INTO notebooks (session) SELECT key FROM sessions WHERE key = ?",
                         SQL_INT(session_key)),
                     err))
        return false;
    if (store_changed_rows(store) == 0)
        return error_set(err, ERROR_NOT_FOUND, "the session has been deleted");
    notebook->key = store_inserted_key(store);
    return true;
}

bool table_read_metadata(struct store *store, int64_t notebook_key, struct buffer *out,
                         struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT json FROM notebook_metadata WHERE notebook = ?", SQL_INT(notebook_key)));

    buffer_append(out, rows_next(&rows) ? rows_bytes(&rows, 0) : BYTES("{}"));
    return rows_check(&rows, err);
}

bool table_write_metadata(struct store *store, int64_t notebook_key, struct bytes metadata,
                          struct error *err)
{
    return store_write(store,
                       SQL("UPDATE notebooks SET bytes = bytes + ?2 - ifnull("
                           "(SELECT length(json) FROM notebook_metadata WHERE notebook = ?1), 0) "
                           "WHERE key = ?1",
                           SQL_INT(notebook_key), SQL_INT(metadata.len)),
                       err) &&
           store_write(store,
                       SQL("REPLACE INTO notebook_metadata (notebook, json) VALUES (?, ?)",
                           SQL_INT(notebook_key), SQL_BYTES(metadata)),
                       err);
}

void cell_row_clear(struct cell_row *row)
{
    cell_clear(&row->cell);
}

bool table_find_cell(struct store *store, int64_t notebook_key, const char *id,
                     struct cell_row *row, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT key, position FROM cells WHERE notebook = ? AND id = ?",
                              SQL_INT(notebook_key), SQL_TEXT(id)));

    if (!rows_next(&rows))
        return rows_check(&rows, err) &&
               error_set(err, ERROR_NOT_FOUND, "there is no cell %.64s", id);
    row->key = rows_int(&rows, 0);
    row->position = rows_int(&rows, 1);
    return true;
}

bool table_load_cell(struct store *store, struct cell_row *row, struct error *err)
{
    struct cell *cell = &row->cell;
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT id, position, execution, type, execution_count, metadata, "
                              "source, attachments, outputs, shared_until FROM cells WHERE key = ?",
                              SQL_INT(row->key)));

    if (!rows_next(&rows))
        return rows_check(&rows, err) && error_set(err, ERROR_NOT_FOUND, "the cell is gone");
    snprintf(cell->id, sizeof(cell->id), "%s", rows_text(&rows, 0));
    row->position = rows_int(&rows, 1);
    row->execution_key = rows_int(&rows, 2);
    cell->type = (enum cell_type)rows_int(&rows, 3);
    buffer_append(&cell->execution_count, rows_bytes(&rows, 4));
    buffer_append(&cell->metadata, rows_bytes(&rows, 5));
    buffer_append(&cell->source, rows_bytes(&rows, 6));
    buffer_append(&cell->attachments, rows_bytes(&rows, 7));
    buffer_append(&cell->outputs, rows_bytes(&rows, 8));
    row->shared_until = rows_int(&rows, 9);
    return true;
}

bool table_save_cell(struct store *store, int64_t notebook_key, struct cell_row *row,
                     struct error *err)
{
    const struct cell *cell = &row->cell;
    size_t bytes = cell->execution_count.len + cell->metadata.len + cell->source.len +
                   cell->attachments.len + cell->outputs.len;

    if (!store_write(
            store,
            SQL("INSERT INTO cells (key, notebook, id, position, execution, type, bytes, "
                "  execution_count, metadata, source, attachments, outputs, shared_until) "
                "VALUES (nullif(?1, 0), ?2, ?3, ?4, nullif(?5, 0), ?6, ?7, ?8, ?9, ?10, ?11, ?12, "
                "  nullif(?13, 0)) "
                "ON CONFLICT (key) DO UPDATE SET (position, execution, type, bytes, "
                "  execution_count, metadata, source, attachments, outputs, shared_until) = "
                "(?4, nullif(?5, 0), ?6, ?7, ?8, ?9, ?10, ?11, ?12, nullif(?13, 0))",
                SQL_INT(row->key), SQL_INT(notebook_key), SQL_TEXT(cell->id),
                SQL_INT(row->position), SQL_INT(row->execution_key), SQL_INT(cell->type),
                SQL_INT(bytes), SQL_BYTES(buffer_bytes(&cell->execution_count)),
                SQL_BYTES(buffer_bytes(&cell->metadata)), SQL_BYTES(buffer_bytes(&cell->source)),
                SQL_BYTES(buffer_bytes(&cell->attachments)),
                SQL_BYTES(buffer_bytes(&cell->outputs)), SQL_INT(row->shared_until)),
            err))
        return false;
    if (!row->key)
        row->key = store_inserted_key(store);
    return true;
}
