#include "gateway/v1/notebook_answer.h"

#include <stdlib.h>

#include "gateway/http/response.h"
#include "gateway/http/stream.h"
#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/nbformat/ipynb.h"

/* What one turn of the loop writes, but at least one cell. */
enum {
    STEP_CELLS = 256,
    STEP_BYTES = 256 * 1024
};

struct answer {
    struct notebook_reader *reader;
    enum notebook_form form;
    size_t count;
    char last_id[CELL_ID_SIZE];
    bool is_complete;
    struct http_stream *stream;
    struct timer *timer;
};

static void answer_free(void *context)
{
    struct answer *answer = context;

    notebook_reader_free(answer->reader);
    timer_free(answer->timer);
    free(answer);
}

static void write_cell(struct answer *answer, const struct shown_cell *shown, struct buffer *out)
{
    if (answer->form == NOTEBOOK_AS_FILE) {
        ipynb_write_cell(&shown->cell, answer->count, out);
    } else {
        buffer_add(out, answer->count == 0 ? "{\"cells\":[" : ",");
        shown_cell_write(shown, out);
    }
    memcpy(answer->last_id, shown->cell.id, sizeof(answer->last_id));
    answer->count++;
}

static bool write_end(struct answer *answer, struct buffer *out, struct error *err)
{
    AUTO_BUFFER struct buffer metadata = {0};

    answer->is_complete = true;
    if (answer->form == NOTEBOOK_AS_FILE) {
        if (!notebook_reader_metadata(answer->reader, &metadata, err))
            return false;
        ipynb_write_end(buffer_bytes(&metadata), answer->count, out);
        return true;
    }
    buffer_add(out, answer->count == 0 ? "{\"cells\":[]" : "]");
    if (notebook_reader_has_more(answer->reader))
        buffer_format(out, ",\"next\":\"%s\"", answer->last_id);
    else if (answer->form == NOTEBOOK_AS_PAGE)
        buffer_add(out, ",\"next\":null");
    buffer_add(out, "}");
    return true;
}

static bool write_some(struct answer *answer, struct buffer *out, struct error *err)
{
    for (int i = 0; i < STEP_CELLS && out->len < STEP_BYTES; i++) {
        AUTO_SHOWN_CELL struct shown_cell shown = {0};

        if (!notebook_reader_next(answer->reader, &shown, err))
            return false;
        if (!shown.cell.id[0])
            return write_end(answer, out, err);
        write_cell(answer, &shown, out);
    }
    return true;
}

static void schedule(void *context)
{
    struct answer *answer = context;

    if (http_stream_is_writable(answer->stream))
        timer_start(answer->timer, 0);
}

static void take_turn(void *context)
{
    struct answer *answer = context;
    AUTO_BUFFER struct buffer piece = {0};
    struct error err;

    if (!write_some(answer, &piece, &err)) {
        log_warning(NULL, "send a notebook: %s", err.message);
        http_stream_abort(answer->stream);
        answer_free(answer);
        return;
    }
    http_stream_write(answer->stream, buffer_bytes(&piece));
    if (!answer->is_complete) {
        schedule(answer);
        return;
    }
    http_stream_end(answer->stream);
    answer_free(answer);
}

void notebook_answer(const struct v1 *v1, struct http_request *request,
                     struct notebook_reader *reader, enum notebook_form form)
{
    static const struct http_stream_handlers handlers = {schedule, answer_free};
    struct answer *answer = alloc_zeroed(sizeof(*answer));
    AUTO_BUFFER struct buffer piece = {0};
    struct error err;

    answer->reader = reader;
    answer->form = form;
    if (!write_some(answer, &piece, &err)) {
        http_respond_error(request, &err);
        answer_free(answer);
    } else if (answer->is_complete) {
        http_respond(request, 200, "application/json", buffer_bytes(&piece));
        answer_free(answer);
    } else {
        answer->timer = timer_new(v1->loop, take_turn, answer);
        answer->stream =
            http_respond_stream(request, 200, "application/json", -1, &handlers, answer);
        http_stream_write(answer->stream, buffer_bytes(&piece));
        schedule(answer);
    }
}
