#include "sessions/notebook/reader.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/nbformat/members.h"
#include "protocol/nbformat/outputs.h"
#include "sessions/executions/history.h"
#include "sessions/notebook/order.h"
#include "sessions/notebook/table.h"

struct notebook_reader {
    struct store *store;
    int64_t session_key;
    int64_t notebook_key;
    int64_t *cell_keys;
    size_t count;
    size_t next;
    int64_t next_index;
    bool has_more;
};

void shown_cell_clear(struct shown_cell *shown)
{
    cell_clear(&shown->cell);
}

void shown_cell_write(const struct shown_cell *shown, struct buffer *out)
{
    buffer_add(out, "{");
    cell_add_members(&shown->cell, out);
    buffer_format(out, ",\"index\":%lld,\"execution_id\":", (long long)shown->index);
    if (shown->execution_id.text[0])
        json_raw_add_string(out, bytes_of(shown->execution_id.text));
    else
        buffer_add(out, "null");
    buffer_add(out, "}");
}

static bool show_execution(struct store *store, int64_t key, struct shown_cell *shown,
                           struct error *err)
{
    AUTO_OUTPUTS struct outputs *outputs = outputs_new();
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT id, execution_count FROM executions WHERE key = ?", SQL_INT(key)));

    if (!rows_next(&rows))
        return rows_check(&rows, err);
    shown->execution_id = uuid_of(rows_text(&rows, 0));
    output_add_count(rows_bytes(&rows, 1), &shown->cell.execution_count);
    if (!record_fold_outputs(store, key, outputs, err))
        return false;
    outputs_write(outputs, &shown->cell.outputs, NULL);
    return true;
}

static bool show(struct store *store, int64_t cell_key, struct shown_cell *shown, struct error *err)
{
    struct cell_row row = {.key = cell_key};

    if (!table_load_cell(store, &row, err))
        return false;
    shown->cell = row.cell;
    return !row.execution_key || show_execution(store, row.execution_key, shown, err);
}

bool notebook_read_cell(struct store *store, int64_t session_key, const char *id,
                        struct shown_cell *shown, struct error *err)
{
    struct notebook_row notebook;
    struct cell_row row = {0};

    return table_find_notebook(store, session_key, &notebook, err) &&
           table_find_cell(store, notebook.key, id, &row, err) &&
           order_index_of(store, notebook.key, row.position, &shown->index, err) &&
           show(store, row.key, shown, err);
}

static bool list_keys(struct notebook_reader *reader, int64_t after, size_t limit,
                      struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        reader->store,
        SQL("SELECT key FROM cells WHERE notebook = ? AND position > ? ORDER BY position",
            SQL_INT(reader->notebook_key), SQL_INT(after)));

    reader->cell_keys = alloc_resize(NULL, limit + 1, sizeof(*reader->cell_keys));
    while ((reader->has_more = rows_next(&rows)) && reader->count < limit)
        reader->cell_keys[reader->count++] = rows_int(&rows, 0);
    return rows_check(&rows, err);
}

static bool start(struct notebook_reader *reader, const char *after, int64_t limit,
                  struct error *err)
{
    struct notebook_row notebook;
    struct cell_row before = {0};

    if (!table_find_notebook(reader->store, reader->session_key, &notebook, err))
        return false;
    if (after && !table_find_cell(reader->store, notebook.key, after, &before, err)) {
        if (err->kind == ERROR_NOT_FOUND)
            err->kind = ERROR_INVALID;
        return error_wrap(err, "\"after\"");
    }
    if (limit < 0 || limit > notebook.cell_count)
        limit = notebook.cell_count;
    reader->notebook_key = notebook.key;
    return order_index_of(reader->store, notebook.key, before.position + (after != NULL),
                          &reader->next_index, err) &&
           list_keys(reader, before.position, (size_t)limit, err);
}

struct notebook_reader *notebook_reader_new(struct store *store, int64_t session_key,
                                            const char *after, int64_t limit, struct error *err)
{
    struct notebook_reader *reader = alloc_zeroed(sizeof(*reader));

    reader->store = store;
    reader->session_key = session_key;
    if (start(reader, after, limit, err))
        return reader;
    notebook_reader_free(reader);
    return NULL;
}

void notebook_reader_free(struct notebook_reader *reader)
{
    if (!reader)
        return;
    free(reader->cell_keys);
    free(reader);
}

static bool is_current(const struct notebook_reader *reader, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        reader->store, SQL("SELECT 1 FROM notebooks JOIN sessions ON sessions.key = session "
                           "WHERE notebooks.key = ? AND NOT deleted",
                           SQL_INT(reader->notebook_key)));

    if (!reader->notebook_key || rows_next(&rows))
        return true;
    return rows_check(&rows, err) &&
           error_set(err, ERROR_CONFLICT, "the notebook was replaced or deleted while being read");
}

bool notebook_reader_next(struct notebook_reader *reader, struct shown_cell *shown,
                          struct error *err)
{
    if (!is_current(reader, err))
        return false;
    while (reader->next < reader->count) {
        if (show(reader->store, reader->cell_keys[reader->next++], shown, err)) {
            shown->index = reader->next_index++;
            return true;
        }
        if (err->kind != ERROR_NOT_FOUND)
            return false;
    }
    return true;
}

bool notebook_reader_has_more(const struct notebook_reader *reader)
{
    return reader->has_more;
}

bool notebook_reader_metadata(const struct notebook_reader *reader, struct buffer *out,
                              struct error *err)
{
    return table_read_metadata(reader->store, reader->notebook_key, out, err);
}
