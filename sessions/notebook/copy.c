#include "sessions/notebook/copy.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"
#include "protocol/nbformat/ipynb.h"
#include "sessions/notebook/reader.h"

/* What one turn of the loop reads, but at least one cell. */
enum {
    STEP_CELLS = 256,
    STEP_BYTES = 256 * 1024
};

struct notebook_copy {
    struct notebook_reader *reader; /* NULL once all is read */
    struct import *import;
    struct timer *timer;
    size_t count;
    void (*done)(void *context, const struct error *failure);
    void *context;
};

void notebook_copy_cancel(struct notebook_copy *copy)
{
    if (!copy)
        return;
    if (copy->import)
        import_cancel(copy->import);
    notebook_reader_free(copy->reader);
    timer_free(copy->timer);
    free(copy);
}

static void finish(struct notebook_copy *copy, const struct error *failure)
{
    struct error err;

    if (failure) {
        err = *failure;
        error_wrap(&err, "copy the notebook");
    }
    copy->done(copy->context, failure ? &err : NULL);
    notebook_copy_cancel(copy);
}

static void on_imported(void *context, const struct error *failure)
{
    struct notebook_copy *copy = context;

    copy->import = NULL;
    finish(copy, failure);
}

static bool write_end(struct notebook_copy *copy, struct buffer *out, struct error *err)
{
    AUTO_BUFFER struct buffer metadata = {0};

    if (!notebook_reader_metadata(copy->reader, &metadata, err))
        return false;
    ipynb_write_end(buffer_bytes(&metadata), copy->count, out);
    notebook_reader_free(TAKE(copy->reader));
    return true;
}

static bool write_some(struct notebook_copy *copy, struct buffer *out, struct error *err)
{
    for (int i = 0; i < STEP_CELLS && out->len < STEP_BYTES; i++) {
        AUTO_SHOWN_CELL struct shown_cell shown = {0};

        if (!notebook_reader_next(copy->reader, &shown, err))
            return false;
        if (!shown.cell.id[0])
            return write_end(copy, out, err);
        ipynb_write_cell(&shown.cell, copy->count++, out);
    }
    return true;
}

static void take_turn(void *context)
{
    struct notebook_copy *copy = context;
    AUTO_BUFFER struct buffer piece = {0};
    struct error err;

    if (!write_some(copy, &piece, &err) || !import_append(copy->import, buffer_bytes(&piece), &err))
        finish(copy, &err);
    else if (copy->reader)
        timer_start(copy->timer, 0);
    else
        import_start(copy->import);
}

struct notebook_copy *notebook_copy_start(struct event_base *loop, struct store *store,
                                          struct importer *importer, int64_t from_key,
                                          int64_t to_key,
                                          void (*done)(void *context, const struct error *failure),
                                          void *context, struct error *err)
{
    struct notebook_reader *reader = notebook_reader_new(store, from_key, NULL, -1, err);

    if (!reader)
        return NULL;

    struct notebook_copy *copy = alloc_zeroed(sizeof(*copy));
    *copy = (struct notebook_copy){.reader = reader,
                                   .import = import_new(importer, to_key, on_imported, copy),
                                   .timer = timer_new(loop, take_turn, copy),
                                   .done = done,
                                   .context = context};
    timer_start(copy->timer, 0);
    return copy;
}
