#include "gateway/fronts/v1/notebook_answer.h"

#include <stdlib.h>

#include "gateway/fronts/common/slow_reply.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "protocol/nbformat/ipynb.h"
#include "sessions/environment/public.h"

/* What one turn of the loop writes, but at least one cell or one part of its outputs. */
enum {
    STEP_PARTS = 256,
    STEP_BYTES = 64 * 1024
};

struct answer {
    struct store *store;
    struct notebook_reader *reader;
    enum notebook_form form;
    char *environment; /* JSON, for a file's metadata; or NULL */
    size_t count;
    char last_id[CELL_ID_SIZE];

    /* Of a cell that is written as far as its outputs. `rest` is empty between cells. */
    struct output_cursor cursor;
    struct output_list list;
    struct buffer rest;
};

static void answer_free(void *context, bool has_left)
{
    struct answer *answer = context;

    notebook_reader_free(answer->reader);
    buffer_clear(&answer->rest);
    free(answer->environment);
    free(answer);
}

/* The empty list that a cell was written with. In a file, only the cell's own member can begin a
 * line at that depth. */
static struct bytes find_outputs(const struct answer *answer, struct bytes cell)
{
    static const char member[] = "\n   \"outputs\": ";

    if (answer->form != NOTEBOOK_AS_FILE)
        return json_raw_member(cell, "outputs");
    return (struct bytes){strstr(cell.data, member) + strlen(member), strlen("[]")};
}

static void open_cells(struct buffer *out)
{
    buffer_add(out, "{");
    members_begin(out, "cells", "[");
}

static void begin_cell(struct answer *answer, const struct shown_cell *shown, struct buffer *out)
{
    bool is_list = answer->form == NOTEBOOK_AS_CELLS || answer->form == NOTEBOOK_AS_PAGE;

    if (is_list && answer->count == 0)
        open_cells(out);
    else if (is_list)
        buffer_add(out, ",");

    size_t start = out->len;
    if (answer->form == NOTEBOOK_AS_FILE)
        ipynb_write_cell(&shown->cell, answer->count, out);
    else
        shown_cell_write(shown, out);
    memcpy(answer->last_id, shown->cell.id, sizeof(answer->last_id));
    answer->count++;
    if (shown->outputs.last_number == 0)
        return;

    struct bytes outputs = find_outputs(answer, bytes_slice(buffer_bytes(out), start, out->len));
    size_t at = (size_t)(outputs.data - out->data);
    buffer_append(&answer->rest, bytes_slice(buffer_bytes(out), at + outputs.len, out->len));
    out->data[out->len = at] = '\0';
    answer->cursor = shown->outputs;
    answer->list = (struct output_list){.is_for_file = answer->form == NOTEBOOK_AS_FILE};
}

static bool write_outputs(struct answer *answer, struct buffer *out, struct error *err)
{
    AUTO_OUTPUTS struct outputs *part = outputs_new();

    if (!output_cursor_read(answer->store, &answer->cursor, part, err))
        return false;
    output_list_add(&answer->list, &answer->cursor, part, out);
    if (answer->cursor.is_done) {
        buffer_append(out, buffer_bytes(&answer->rest));
        buffer_clear(&answer->rest);
    }
    return true;
}

/* One that came with an imported notebook is not true of this session. */
static void record_environment(struct buffer *metadata, const char *environment)
{
    struct bytes ours = json_raw_member(buffer_bytes(metadata), "cellblock");
    AUTO_BUFFER struct buffer changed = {0};

    if (!environment && json_raw_member(ours, "environment").len == 0)
        return;

    AUTO_BUFFER struct buffer before = *metadata;
    *metadata = (struct buffer){0};
    members_replace(ours, "environment", bytes_of(environment ?: ""), &changed);
    members_replace(buffer_bytes(&before), "cellblock", buffer_bytes(&changed), metadata);
}

static bool write_end(struct answer *answer, struct buffer *out, struct error *err)
{
    AUTO_BUFFER struct buffer metadata = {0};

    if (answer->form == NOTEBOOK_AS_CELL)
        return true;
    if (answer->form == NOTEBOOK_AS_FILE) {
        if (!notebook_reader_metadata(answer->reader, &metadata, err))
            return false;
        record_environment(&metadata, answer->environment);
        ipynb_write_end(buffer_bytes(&metadata), answer->count, out);
        return true;
    }
    if (answer->count == 0)
        open_cells(out);
    buffer_add(out, "]");
    if (notebook_reader_has_more(answer->reader))
        MEMBERS_ADD(out, MEMBER_TEXT("next", answer->last_id));
    else if (answer->form == NOTEBOOK_AS_PAGE)
        MEMBERS_ADD(out, MEMBER_TEXT("next", NULL));
    buffer_add(out, "}");
    return true;
}

static bool write_part(struct answer *answer, struct buffer *out, bool *is_last, struct error *err)
{
    AUTO_SHOWN_CELL struct shown_cell shown = {0};

    if (answer->rest.len == 0) {
        if (!notebook_reader_next(answer->reader, &shown, err))
            return false;
        *is_last = !shown.cell.id[0];
        if (*is_last)
            return write_end(answer, out, err);
        begin_cell(answer, &shown, out);
    }
    return answer->rest.len == 0 || write_outputs(answer, out, err);
}

static bool write_some(void *context, struct buffer *out, bool *is_last, struct error *err)
{
    for (int i = 0; i < STEP_PARTS && !*is_last && (i == 0 || out->len < STEP_BYTES); i++) {
        if (!write_part(context, out, is_last, err))
            return false;
    }
    return true;
}

static void send_answer(const struct v1 *v1, struct http_request *request, int status,
                        struct answer plan)
{
    static const struct reply_source source = {write_some, answer_free};
    struct answer *answer = alloc_zeroed(sizeof(*answer));

    *answer = plan;
    answer->store = v1->store;
    slow_reply_send(slow_reply_new(v1->loop, request, v1->keepalive_ms, NULL, NULL), status,
                    &source, answer);
}

void notebook_answer(const struct v1 *v1, struct http_request *request, int status,
                     struct notebook_reader *reader, enum notebook_form form)
{
    send_answer(v1, request, status, (struct answer){.reader = reader, .form = form});
}

bool notebook_answer_file(const struct v1 *v1, struct http_request *request,
                          const struct record *record, struct error *err)
{
    json_t *recorded = json_object_get(record->settings, "environment");
    AUTO_JSON json_t *environment = recorded ? environment_describe(recorded) : NULL;
    struct notebook_reader *reader = notebook_reader_new(v1->store, record->key, NULL, -1, err);

    if (reader)
        send_answer(v1, request, 200,
                    (struct answer){.reader = reader,
                                    .form = NOTEBOOK_AS_FILE,
                                    .environment = environment ? json_to_text(environment) : NULL});
    return reader != NULL;
}
