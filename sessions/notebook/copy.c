#include "sessions/notebook/copy.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"
#include "sessions/notebook/order.h"
#include "sessions/notebook/state_log.h"
#include "sessions/notebook/table.h"
#include "sessions/outputs/public.h"

/* What one turn of the loop writes, but at least one row. */
enum {
    STEP_ROWS = 64,
    STEP_BYTES = 256 * 1024
};

struct notebook_copy {
    struct store *store;
    int64_t from_key;
    int64_t to_key;
    int64_t from_notebook_key;
    int64_t to_notebook_key; /* 0 until it is made */
    int64_t *cell_keys;
    size_t count;
    size_t next;
    struct state_walk *walk;
    bool is_done;
    struct timer *timer;
    void (*done)(void *context, const struct error *failure);
    void *context;
};

void notebook_copy_cancel(struct notebook_copy *copy)
{
    if (!copy)
        return;
    state_walk_free(copy->walk);
    timer_free(copy->timer);
    free(copy->cell_keys);
    free(copy);
}

static bool make_notebook(struct notebook_copy *copy, struct error *err)
{
    AUTO_BUFFER struct buffer metadata = {0};
    struct notebook_row notebook;

    if (!table_open_notebook(copy->store, copy->to_key, &notebook, err))
        return false;
    copy->to_notebook_key = notebook.key;
    return table_read_metadata(copy->store, copy->from_notebook_key, &metadata, err) &&
           table_write_metadata(copy->store, notebook.key, buffer_bytes(&metadata), err);
}

/* The cell takes the execution's count for its own, and its outputs as far as they have come. */
static bool share_execution(struct store *store, struct cell_row *row, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT last_output, execution_count FROM executions WHERE key = ?",
                              SQL_INT(row->execution_key)));

    if (rows_next(&rows)) {
        row->shared_until = rows_int(&rows, 0);
        buffer_append(&row->cell.execution_count, rows_bytes(&rows, 1));
    }
    if (row->shared_until == 0)
        row->execution_key = 0;
    return rows_check(&rows, err);
}

/* One that has been deleted meanwhile is left out. */
static bool copy_cell(struct notebook_copy *copy, size_t *bytes, struct error *err)
{
    AUTO_CELL_ROW struct cell_row row = {.key = copy->cell_keys[copy->next++]};
    const struct cell *cell = &row.cell;

    if (!table_load_cell(copy->store, &row, err))
        return err->kind == ERROR_NOT_FOUND;
    if (row.execution_key && !row.shared_until && !share_execution(copy->store, &row, err))
        return false;
    row.key = 0;
    row.position = (int64_t)copy->next * ORDER_GAP;
    *bytes += cell->source.len + cell->metadata.len + cell->attachments.len + cell->outputs.len;
    return table_save_cell(copy->store, copy->to_notebook_key, &row, err) &&
           (!row.execution_key ||
            displays_copy(copy->store, row.execution_key, copy->from_key, copy->to_key, err));
}

static bool copy_run(struct notebook_copy *copy, size_t *bytes, struct error *err)
{
    int64_t entry = 0;

    return state_walk_next(copy->walk, &entry, &copy->is_done, err) &&
           (!entry || state_log_copy(copy->store, entry, copy->to_key, bytes, err));
}

static bool check_source(const struct notebook_copy *copy, struct error *err)
{
    struct notebook_row notebook;

    return table_find_notebook(copy->store, copy->from_key, &notebook, err) &&
           (copy->count == 0 || notebook.key == copy->from_notebook_key ||
            error_set(err, ERROR_CONFLICT, "it was replaced or deleted meanwhile"));
}

static bool write_some(struct notebook_copy *copy, struct error *err)
{
    size_t bytes = 0;

    if (!check_source(copy, err) || (!copy->to_notebook_key && !make_notebook(copy, err)))
        return false;
    for (int i = 0; i < STEP_ROWS && bytes < STEP_BYTES && !copy->is_done; i++) {
        if (copy->next < copy->count ? !copy_cell(copy, &bytes, err) : !copy_run(copy, &bytes, err))
            return false;
    }
    return true;
}

static void take_turn(void *context)
{
    struct notebook_copy *copy = context;
    struct error err;
    bool ok =
        store_begin(copy->store, &err) && store_finish(copy->store, write_some(copy, &err), &err);

    if (ok && !copy->is_done) {
        timer_start(copy->timer, 0);
        return;
    }
    if (!ok)
        error_wrap(&err, "copy the notebook");
    copy->done(copy->context, ok ? NULL : &err);
    notebook_copy_cancel(copy);
}

struct notebook_copy *notebook_copy_start(struct event_base *loop, struct store *store,
                                          struct importer *importer, int64_t from_key,
                                          int64_t to_key,
                                          void (*done)(void *context, const struct error *failure),
                                          void *context, struct error *err)
{
    struct notebook_row from;

    if (!table_find_notebook(store, from_key, &from, err))
        return NULL;

    struct notebook_copy *copy = alloc_zeroed(sizeof(*copy));
    *copy = (struct notebook_copy){.store = store,
                                   .from_key = from_key,
                                   .to_key = to_key,
                                   .from_notebook_key = from.key,
                                   .walk = state_walk_new(store, from_key, NULL, false),
                                   .timer = timer_new(loop, take_turn, copy),
                                   .done = done,
                                   .context = context};
    if (!order_list(store, from.key, 0, INT64_MAX, (size_t)from.cell_count, &copy->cell_keys,
                    &copy->count, err)) {
        notebook_copy_cancel(copy);
        return NULL;
    }
    timer_start(copy->timer, 0);
    return copy;
}
