#include "sessions/notebook/notebook.h"

#include <stdio.h>

#include "protocol/base/log.h"
#include "protocol/nbformat/metadata.h"
#include "protocol/nbformat/sql_options.h"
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
    if (run->tie != TIE_ALWAYS && (!row->key || cell->type != CELL_CODE ||
                                   !bytes_equal(buffer_bytes(&cell->source), run->source)))
        return true;
    make_code(cell);
    buffer_clear(&cell->outputs);
    buffer_clear(&cell->execution_count);
    buffer_clear(&cell->source);
    buffer_append(&cell->source, run->source);
    if (run->tie != TIE_OUTPUTS_IF_UNCHANGED) {
        metadata_set_cell_kernel(&cell->metadata, run->kernel);
        sql_options_set(&cell->metadata, run->sql);
    }
    row->execution_key = run->execution_key;
    row->shared_until = 0;
    return table_save_cell(store, notebook.key, row, err);
}

bool notebook_note_run(struct store *store, int64_t session_key, const struct notebook_run *run,
                       char cell_id[65], struct error *err)
{
    AUTO_CELL_ROW struct cell_row row = {0};

    if (run->tie == TIE_NONE) {
        snprintf(cell_id, CELL_ID_SIZE, "%s", run->cell_id);
        return true;
    }
    if (!store_begin(store, err) ||
        !store_finish(store, note_run(store, session_key, run, &row, err), err))
        return false;
    memcpy(cell_id, row.cell.id, sizeof(row.cell.id));
    return true;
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
