#include <stdlib.h>

#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/notebook_answer.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_check.h"
#include "protocol/base/members.h"
#include "protocol/base/utf8.h"
#include "protocol/nbformat/ipynb.h"
#include "sessions/notebook/public.h"

#define MAX_CELL_BODY_BYTES (16 * MIB)

/* A call whose body is on its way. These bodies are read as raw JSON, so that users' metadata and
 * outputs stay as they came. */
struct pending {
    const struct v1 *v1;
    struct http_request *request;
    int64_t session_key;
    const char *cell_id; /* NULL for a new cell */
    struct import *import;
};

static bool find_session(const struct call *call, int64_t *key, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!v1_find(call, &found, err))
        return false;
    *key = found.record->key;
    return true;
}

static struct pending *pending_new(const struct call *call, struct error *err)
{
    struct pending pending = {.v1 = call->front, .request = call->request};

    if (!find_session(call, &pending.session_key, err))
        return NULL;
    return memcpy(alloc_zeroed(sizeof(pending)), &pending, sizeof(pending));
}

static bool answer_all(const struct v1 *v1, struct http_request *request, int64_t session_key,
                       enum notebook_form form, struct error *err)
{
    struct notebook_reader *reader = notebook_reader_new(v1->store, session_key, NULL, -1, err);

    if (reader)
        notebook_answer(v1, request, 200, reader, form);
    return reader != NULL;
}

static bool get_notebook(const struct call *call, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    return v1_find(call, &found, err) &&
           notebook_answer_file(call->front, call->request, found.record, err);
}

static void cancel_import(void *context)
{
    AUTO_FREE struct pending *pending = context;

    import_cancel(pending->import);
}

static void on_file_piece(void *context, struct bytes piece)
{
    struct pending *pending = context;
    struct error err;

    if (!import_append(pending->import, piece, &err)) {
        http_respond_error(pending->request, &err);
        cancel_import(pending);
    }
}

static void on_file_end(void *context)
{
    const struct pending *pending = context;

    import_start(pending->import);
}

static void on_imported(void *context, const struct error *failure)
{
    AUTO_FREE struct pending *pending = context;
    struct error err;

    if (failure)
        http_respond_error(pending->request, failure);
    else if (!answer_all(pending->v1, pending->request, pending->session_key, NOTEBOOK_AS_CELLS,
                         &err))
        http_respond_error(pending->request, &err);
}

static bool put_notebook(const struct call *call, struct error *err)
{
    static const struct http_body_handlers handlers = {on_file_piece, on_file_end};
    AUTO_FREE struct pending *pending = pending_new(call, err);

    if (!pending || !ipynb_check_size(http_request_content_length(call->request), err))
        return false;
    pending->import = import_new(manager_importer(pending->v1->manager), pending->session_key,
                                 on_imported, pending);
    http_request_on_cancel(call->request, cancel_import, pending);
    http_request_stream_body(call->request, &handlers, TAKE(pending));
    return true;
}

static bool list_cells(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    int64_t limit = DEFAULT_PAGE;
    int64_t key;

    if (!find_session(call, &key, err) ||
        !v1_query_integer(call, "limit", 1, MAX_PAGE, &limit, err))
        return false;

    struct notebook_reader *reader =
        notebook_reader_new(v1->store, key, http_request_query(call->request, "after"), limit, err);
    if (reader)
        notebook_answer(v1, call->request, 200, reader, NOTEBOOK_AS_PAGE);
    return reader != NULL;
}

static bool answer_cell(const struct v1 *v1, struct http_request *request, int status,
                        int64_t session_key, const char *id, struct error *err)
{
    struct notebook_reader *reader = notebook_reader_of_cell(v1->store, session_key, id, err);

    if (reader)
        notebook_answer(v1, request, status, reader, NOTEBOOK_AS_CELL);
    return reader != NULL;
}

static bool get_cell(const struct call *call, struct error *err)
{
    int64_t key;

    return find_session(call, &key, err) &&
           answer_cell(call->front, call->request, 200, key, call->params[1], err);
}

/* A body, and the values that its `change` points to. */
struct cell_body {
    struct cell_change change;
    int64_t index;
    char after[CELL_ID_SIZE];
    char id[CELL_ID_SIZE];
};

static bool read_id(const char *key, struct bytes value, char id[CELL_ID_SIZE], struct error *err)
{
    return bytes_is(value, "null") || cell_id_read(value, id) ||
           error_set(err, ERROR_INVALID, "\"%s\" must be 1 to 64 letters, digits, - or _", key);
}

static bool read_index(struct bytes value, struct cell_body *body, struct error *err)
{
    struct bytes whole = bytes_slice(value, 0, value.len - (bytes_ends_with(value, ".0") ? 2 : 0));

    body->change.index = bytes_is(value, "null") ? NULL : &body->index;
    return !body->change.index || json_raw_integer(whole, &body->index) ||
           error_set(err, ERROR_INVALID, "\"index\" must be a whole number");
}

static bool read_member(const struct json_raw_cursor *member, bool is_new, struct cell_body *body,
                        struct error *err)
{
    struct cell_fields *fields = &body->change.fields;
    const struct {
        const char *key;
        struct bytes *value;
        bool null_empties; /* otherwise it is as good as absent */
    } raw[] = {
        {"cell_type", &fields->cell_type, false},
        {"source", &fields->source, false},
        {"metadata", &fields->metadata, true},
        {"attachments", &fields->attachments, true},
    };

    for (size_t i = 0; i < ARRAY_LEN(raw); i++) {
        if (json_raw_says(member->key, raw[i].key)) {
            if (raw[i].null_empties || !bytes_is(member->value, "null"))
                *raw[i].value = member->value;
            return true;
        }
    }
    if (json_raw_says(member->key, "index"))
        return read_index(member->value, body, err);
    if (json_raw_says(member->key, "after"))
        return read_id("after", member->value, body->after, err);
    if (is_new && json_raw_says(member->key, "id"))
        return read_id("id", member->value, body->id, err);
    return error_set(err, ERROR_INVALID,
                     "unknown key %.*s; the keys are %scell_type, source, metadata, attachments, "
                     "index and after",
                     members_quote_len(member->key), member->key.data, is_new ? "id, " : "");
}

static bool read_cell_body(struct bytes text, bool is_new, struct cell_body *body,
                           struct error *err)
{
    text = utf8_skip_mark(text);

    struct json_raw_cursor member = {.container = text};

    if (text.len > 0 && !json_check_object(text))
        return error_set(err, ERROR_INVALID, "the request's body must be a JSON object in UTF-8");
    while (json_raw_next(&member)) {
        if (!read_member(&member, is_new, body, err))
            return false;
    }
    body->change.after = body->after[0] ? body->after : NULL;
    return !is_new || body->change.fields.source.len > 0 ||
           error_set(err, ERROR_INVALID, "\"source\" is required");
}

static bool write_cell(const struct pending *pending, struct bytes text, struct error *err)
{
    const struct v1 *v1 = pending->v1;
    int64_t key = pending->session_key;
    struct cell_body body = {0};

    if (!read_cell_body(text, !pending->cell_id, &body, err))
        return false;
    if (pending->cell_id)
        return cells_change(v1->store, key, pending->cell_id, &body.change, err) &&
               answer_cell(v1, pending->request, 200, key, pending->cell_id, err);
    return cells_add(v1->store, key, body.id, &body.change, err) &&
           answer_cell(v1, pending->request, 201, key, body.id, err);
}

static void on_cell_body(struct http_request *request, struct bytes text, void *context)
{
    AUTO_FREE struct pending *pending = context;
    struct error err;

    http_request_on_cancel(request, NULL, NULL);
    if (!write_cell(pending, text, &err))
        http_respond_error(request, &err);
}

static bool add_or_change_cell(const struct call *call, struct error *err)
{
    struct pending *pending = pending_new(call, err);

    if (!pending)
        return false;
    pending->cell_id = call->params[1];
    http_request_on_cancel(call->request, free, pending);
    http_request_read_body(call->request, MAX_CELL_BODY_BYTES, on_cell_body, pending);
    return true;
}

static bool delete_cell(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    int64_t key;

    if (!find_session(call, &key, err) || !cells_delete(v1->store, key, call->params[1], err))
        return false;
    http_respond_empty(call->request, 204);
    return true;
}

const struct route v1_notebook_routes[] = {
    {"GET", "/v1/sessions/{id}/notebook", 0, get_notebook, &by_id},
    {"PUT", "/v1/sessions/{id}/notebook", 0, put_notebook, &by_id},
    {"GET", "/v1/sessions/{id}/cells", 0, list_cells, &by_id},
    {"POST", "/v1/sessions/{id}/cells", 0, add_or_change_cell, &by_id},
    {"GET", "/v1/sessions/{id}/cells/{cell}", 0, get_cell, &by_id},
    {"PATCH", "/v1/sessions/{id}/cells/{cell}", 0, add_or_change_cell, &by_id},
    {"DELETE", "/v1/sessions/{id}/cells/{cell}", 0, delete_cell, &by_id},
    {0},
};
