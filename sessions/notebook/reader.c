#include "sessions/notebook/reader.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/members.h"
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
    MEMBERS_CLOSE(
        out, MEMBER_INT("index", shown->index),
        MEMBER_TEXT("execution_id", shown->execution_id.text[0] ? shown->execution_id.text : NULL));
}

bool shown_cell_read_outputs(struct store *store, struct shown_cell *shown, struct error *err)
{
    AUTO_OUTPUTS struct outputs *outputs = outputs_new();

    if (!shown->outputs.execution_key)
        return true;
    if (!output_cursor_read_all(store, shown->outputs, outputs, err))
        return false;
    outputs_write(outputs, &shown->cell.outputs, NULL);
    return true;
}

static bool show_execution(struct store *store, struct shown_cell *shown, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT id, execution_count, last_output FROM executions WHERE key = ?",
                   SQL_INT(shown->outputs.execution_key)));

    if (!rows_next(&rows))
        return rows_check(&rows, err);
    shown->execution_id = uuid_of(rows_text(&rows, 0));
    output_add_count(rows_bytes(&rows, 1), &shown->cell.execution_count);
    shown->outputs.last_number = rows_int(&rows, 2);
    return true;
}

static bool show(struct store *store, int64_t session_key, int64_t cell_key,
                 struct shown_cell *shown, struct error *err)
{
    struct cell_row row = {.key = cell_key};

    if (!table_load_cell(store, &row, err))
        return false;
    shown->cell = row.cell;
    shown->outputs = (struct output_cursor){.session_key = session_key,
                                            .execution_key = row.execution_key,
                                            .last_number = row.shared_until};
    return !row.execution_key || row.shared_until || show_execution(store, shown, err);
}

bool notebook_read_cell(struct store *store, int64_t session_key, const char *id,
                        struct shown_cell *shown, struct error *err)
{
    struct notebook_row notebook;
    struct cell_row row = {0};

    return table_find_notebook(store, session_key, &notebook, err) &&
           table_find_cell(store, notebook.key, id, &row, err) &&
           order_index_of(store, notebook.key, row.position, &shown->index, err) &&
           show(store, session_key, row.key, shown, err);
}

static bool list_keys(struct notebook_reader *reader, int64_t after, size_t limit,
                      struct error *err)
{
    if (!order_list(reader->store, reader->notebook_key, after + 1, INT64_MAX, limit + 1,
                    &reader->cell_keys, &reader->count, err))
        return false;
    reader->has_more = reader->count > limit;
    reader->count -= reader->has_more;
    return true;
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

struct notebook_reader *notebook_reader_of_cell(struct store *store, int64_t session_key,
                                                const char *id, struct error *err)
{
    struct notebook_row notebook;
    struct cell_row row = {0};
    int64_t index = 0;

    if (!table_find_notebook(store, session_key, &notebook, err) ||
        !table_find_cell(store, notebook.key, id, &row, err) ||
        !order_index_of(store, notebook.key, row.position, &index, err))
        return NULL;

    struct notebook_reader *reader = alloc_zeroed(sizeof(*reader));
    *reader = (struct notebook_reader){.store = store,
                                       .session_key = session_key,
                                       .notebook_key = notebook.key,
                                       .cell_keys = alloc_zeroed(sizeof(row.key)),
                                       .count = 1,
                                       .next_index = index};
    reader->cell_keys[0] = row.key;
    return reader;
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
        if (show(reader->store, reader->session_key, reader->cell_keys[reader->next++], shown,
                 err)) {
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
