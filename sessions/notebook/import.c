#include "sessions/notebook/import.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/worker.h"
#include "protocol/nbformat/ipynb.h"
#include "sessions/notebook/order.h"
#include "sessions/notebook/table.h"

/* What one turn of the loop writes or deletes, but at least one cell. */
enum {
    STEP_CELLS = 128,
    STEP_BYTES = 512 * 1024
};

enum stage {
    ARRIVING,
    WAITING,
    READING, /* the thread has `file`, `notebook`, `is_read` and `err` */
    WRITING,
};

struct import {
    STAILQ_ENTRY(import) entry;
    struct importer *importer;
    int64_t session_key;
    void (*done)(void *context, const struct error *failure); /* NULL once cancelled */
    void *context;
    enum stage stage;
    struct buffer file;
    size_t file_bytes;
    struct ipynb notebook;
    bool is_read;
    struct error err;
    int64_t draft_key;
    size_t written;
};

struct importer {
    struct store *store;
    struct workers *thread;
    struct timer *timer;
    STAILQ_HEAD(, import) queue; /* only the first is worked on */
    size_t held_bytes;
};

static void import_free(struct import *import)
{
    import->importer->held_bytes -= import->file_bytes;
    buffer_clear(&import->file);
    ipynb_clear(&import->notebook);
    free(import);
}

static void conclude(struct import *import, bool succeeded)
{
    STAILQ_REMOVE_HEAD(&import->importer->queue, entry);
    timer_start(import->importer->timer, 0);
    if (import->done)
        import->done(import->context, succeeded ? NULL : &import->err);
    import_free(import);
}

static void read_file(void *context)
{
    struct import *import = context;

    import->is_read = ipynb_read(buffer_bytes(&import->file), &import->notebook, &import->err);
    buffer_clear(&import->file);
}

static void on_read(void *context)
{
    struct import *import = context;

    import->stage = WRITING;
    if (import->is_read && import->done)
        timer_start(import->importer->timer, 0);
    else
        conclude(import, false);
}

static bool start_draft(struct store *store, struct import *import, struct error *err)
{
    if (!store_write(store, SQL("INSERT INTO notebooks DEFAULT VALUES"), err))
        return false;
    import->draft_key = store_inserted_key(store);
    return table_write_metadata(store, import->draft_key, buffer_bytes(&import->notebook.metadata),
                                err);
}

static bool put_in_place(struct store *store, const struct import *import, struct error *err)
{
    struct notebook_row old;

    return table_open_notebook(store, import->session_key, &old, err) &&
           store_write(store,
                       SQL("UPDATE notebooks SET session = NULL WHERE key = ?", SQL_INT(old.key)),
                       err) &&
           store_write(store,
                       SQL("UPDATE notebooks SET session = ? WHERE key = ?",
                           SQL_INT(import->session_key), SQL_INT(import->draft_key)),
                       err);
}

static bool write_some(struct store *store, struct import *import, struct error *err)
{
    struct ipynb *notebook = &import->notebook;
    size_t bytes = 0;

    if (!import->draft_key && !start_draft(store, import, err))
        return false;
    for (int i = 0; i < STEP_CELLS && bytes < STEP_BYTES && import->written < notebook->count;
         i++) {
        struct cell *cell = &notebook->cells[import->written++];
        AUTO_CELL_ROW struct cell_row row = {.position = (int64_t)import->written * ORDER_GAP,
                                             .cell = *cell};

        bytes += cell->source.len + cell->metadata.len + cell->attachments.len + cell->outputs.len;
        *cell = (struct cell){0};
        if (!table_save_cell(store, import->draft_key, &row, err))
            return false;
    }
    return import->written < notebook->count || put_in_place(store, import, err);
}

static void continue_writing(struct import *import)
{
    struct store *store = import->importer->store;
    struct error *err = &import->err;
    bool ok = import->done && store_begin(store, err) &&
              store_finish(store, write_some(store, import, err), err);

    if (ok && import->written < import->notebook.count)
        timer_start(import->importer->timer, 0);
    else
        conclude(import, ok);
}

/* Deletes some of a notebook that has no session, and returns whether there was any. */
static bool sweep(struct store *store)
{
    struct error err;
    bool ok =
        store_write(store,
                    SQL("DELETE FROM cells WHERE key IN (SELECT key FROM ("
                        "  SELECT key, sum(bytes) OVER (ORDER BY key) - bytes AS before FROM ("
                        "    SELECT key, bytes FROM cells WHERE notebook ="
                        "      (SELECT min(key) FROM notebooks WHERE session IS NULL) LIMIT ?)"
                        ") WHERE before < ?)",
                        SQL_INT(STEP_CELLS), SQL_INT(8 * STEP_BYTES)),
                    &err);

    if (ok && store_changed_rows(store) == 0)
        ok = store_write(store,
                         SQL("DELETE FROM notebooks WHERE key ="
                             "  (SELECT min(key) FROM notebooks WHERE session IS NULL)"),
                         &err);
    if (!ok)
        log_warning(NULL, "delete a replaced notebook: %s", err.message);
    return ok && store_changed_rows(store) > 0;
}

/* Sweeping happens only between imports, when no draft is in use. It goes first, so that a run of
 * imports cannot pile up old notebooks. */
static void take_turn(void *context)
{
    struct importer *importer = context;
    struct import *import = STAILQ_FIRST(&importer->queue);

    if (import && import->stage != WAITING) {
        if (import->stage == WRITING)
            continue_writing(import);
    } else if (sweep(importer->store)) {
        timer_start(importer->timer, 0);
    } else if (import) {
        import->stage = READING;
        workers_run(importer->thread, read_file, on_read, import);
    }
}

struct importer *importer_new(struct event_base *loop, struct store *store, struct error *err)
{
    struct workers *thread = workers_new(loop, 1, err);

    if (!thread)
        return NULL;

    struct importer *importer = alloc_zeroed(sizeof(*importer));
    importer->store = store;
    importer->thread = thread;
    importer->timer = timer_new(loop, take_turn, importer);
    STAILQ_INIT(&importer->queue);
    timer_start(importer->timer, 0);
    return importer;
}

void importer_free(struct importer *importer)
{
    if (!importer)
        return;
    workers_free(importer->thread);
    while (!STAILQ_EMPTY(&importer->queue))
        conclude(STAILQ_FIRST(&importer->queue), false);
    timer_free(importer->timer);
    free(importer);
}

struct import *import_new(struct importer *importer, int64_t session_key,
                          void (*done)(void *context, const struct error *failure), void *context)
{
    struct import *import = alloc_zeroed(sizeof(*import));

    import->importer = importer;
    import->session_key = session_key;
    import->done = done;
    import->context = context;
    return import;
}

bool import_append(struct import *import, struct bytes piece, struct error *err)
{
    if (!ipynb_check_size(import->file_bytes + piece.len, err))
        return false;
    if (import->importer->held_bytes + piece.len > IMPORTER_MAX_BYTES)
        return error_set(err, ERROR_UNAVAILABLE, "over %zu MiB of notebooks are being imported",
                         IMPORTER_MAX_BYTES / MIB);
    buffer_append(&import->file, piece);
    import->file_bytes += piece.len;
    import->importer->held_bytes += piece.len;
    return true;
}

void import_start(struct import *import)
{
    import->stage = WAITING;
    STAILQ_INSERT_TAIL(&import->importer->queue, import, entry);
    timer_start(import->importer->timer, 0);
}

void import_cancel(struct import *import)
{
    import->done = NULL;
    if (import->stage == WAITING)
        STAILQ_REMOVE(&import->importer->queue, import, import, entry);
    if (import->stage == WAITING || import->stage == ARRIVING)
        import_free(import);
}
