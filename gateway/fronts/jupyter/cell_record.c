#include "gateway/fronts/jupyter/cell_record.h"

#include "gateway/fronts/jupyter/prompts.h"
#include "protocol/base/alloc.h"
#include "protocol/base/members.h"
#include "sessions/executions/public.h"
#include "sessions/session/public.h"

#define PAGE_BYTES (512 * KIB)
#define MAX_CODE_BYTES (64 * KIB)

enum {
    MAX_CELLS = 1024,
};

struct question {
    struct store *store;
    const struct record *record;
    const struct kernel *kernel;
    struct bytes content;
    struct prompt prompt;
};

static bool add_cell(const struct question *question, int64_t key, struct buffer *out,
                     struct error *err)
{
    CLEANUP(execution_row_clear) struct execution_row row = {0};

    if (!history_read_row(question->store, key, &row, err))
        return false;
    if (!bytes_is(row.kernel, kernel_spec(question->kernel)->name))
        return true;
    members_separate(out);
    MEMBERS_WRITE(out, MEMBER_INT("key", key), MEMBER_STRING("cell_id", row.cell_id),
                  row.code.len <= MAX_CODE_BYTES ? MEMBER_STRING("code", row.code)
                                                 : MEMBER_LITERAL("code", "null"),
                  MEMBER_BOOL("is_finished", execution_status_is_final(row.status)),
                  MEMBER_INT("created_ms", row.created_us / 1000),
                  MEMBER_INT("duration_ms", row.duration_us / 1000));
    return true;
}

static bool list_cells(const struct question *question, struct buffer *out, struct error *err)
{
    int64_t keys[MAX_CELLS];
    size_t count = MAX_CELLS;

    if (!history_list_latest(question->store, question->record->key, keys, &count, err))
        return false;
    members_begin(out, "cells", "[");
    for (size_t i = 0; i < count && out->len < 2 * PAGE_BYTES; i++) {
        if (!add_cell(question, keys[i], out, err))
            return false;
    }
    buffer_add(out, "]");
    return true;
}

static bool find_cells(const struct question *question, struct buffer *out, struct error *err)
{
    struct json_raw_cursor headers = {.container = json_raw_member(question->content, "requests")};

    if (!json_raw_is_array(headers.container) || members_length(headers.container) > MAX_CELLS)
        return error_set(err, ERROR_INVALID, "\"requests\" must be a list of up to %d headers",
                         MAX_CELLS);
    members_begin(out, "keys", "[");
    while (json_raw_next(&headers)) {
        int64_t key;

        members_separate(out);
        if (history_find_request(question->store, question->record, headers.value, &key, err))
            buffer_format(out, "%lld", (long long)key);
        else if (err->kind == ERROR_NOT_FOUND)
            buffer_add(out, "null");
        else
            return false;
    }
    buffer_add(out, "]");
    return true;
}

struct page {
    struct buffer *out;
    int64_t after;
    bool has_more;
};

static bool add_output(const struct output_event *event, void *context)
{
    struct page *page = context;

    page->has_more = page->out->len >= PAGE_BYTES;
    if (page->has_more)
        return false;
    members_separate(page->out);
    MEMBERS_WRITE(page->out, MEMBER_STRING("msg_type", event->type),
                  MEMBER_RAW("content", event->content));
    page->after = event->number;
    return true;
}

static void add_prompt(const struct question *question, int64_t key, struct buffer *out)
{
    const struct prompt *prompt = &question->prompt;
    int64_t asker;

    if (prompt->header.len > 0 &&
        history_find_request(question->store, question->record, prompt->parent, &asker,
                             &(struct error){0}) &&
        asker == key)
        MEMBERS_ADD(out, MEMBER_OBJECT("prompt", MEMBER_RAW("header", prompt->header),
                                       MEMBER_RAW("content", prompt->content)));
}

static bool add_state(const struct question *question, int64_t key, struct buffer *out,
                      struct error *err)
{
    CLEANUP(execution_row_clear) struct execution_row row = {0};

    if (!history_read_row(question->store, key, &row, err))
        return false;
    if (row.outputs.session_key != question->record->key)
        return error_set(err, ERROR_NOT_FOUND, "there is no such execution");
    MEMBERS_ADD(out, MEMBER_BOOL("is_finished", execution_status_is_final(row.status)),
                row.count >= 0 ? MEMBER_INT("execution_count", row.count)
                               : MEMBER_LITERAL("execution_count", "null"));
    return true;
}

static bool read_outputs(const struct question *question, struct buffer *out, struct error *err)
{
    struct page page = {.out = out};
    int64_t key;

    if (!json_raw_integer(json_raw_member(question->content, "key"), &key) ||
        !json_raw_integer(json_raw_member(question->content, "after"), &page.after))
        return error_set(err, ERROR_INVALID, "\"key\" and \"after\" must be whole numbers");
    if (!add_state(question, key, out, err))
        return false;
    add_prompt(question, key, out);
    members_begin(out, "outputs", "[");
    if (!history_replay(question->store, key, page.after, add_output, &page, err))
        return false;
    buffer_add(out, "]");
    MEMBERS_ADD(out, MEMBER_INT("after", page.after), MEMBER_BOOL("has_more", page.has_more));
    return true;
}

static const struct kind {
    const char *request;
    const char *reply;
    bool (*answer)(const struct question *question, struct buffer *out, struct error *err);
} kinds[] = {
    {"cellblock_cells_request", "cellblock_cells_reply", list_cells},
    {"cellblock_find_request", "cellblock_find_reply", find_cells},
    {"cellblock_outputs_request", "cellblock_outputs_reply", read_outputs},
};

struct message *cell_record_answer(struct kernel *kernel, const struct message *request)
{
    const struct kind *kind = kinds;

    while (kind < kinds + ARRAY_LEN(kinds) && !message_is(request, kind->request))
        kind++;
    if (kind == kinds + ARRAY_LEN(kinds))
        return NULL;

    const struct session *session = kernel_session(kernel);
    struct question question = {session_store(session), session_record(session), kernel,
                                request->parts[PART_CONTENT], prompts_find(kernel)};
    AUTO_BUFFER struct buffer content = {0};
    struct error err;

    /* What led up to the prompt must come ahead of it. */
    if (question.prompt.header.len > 0)
        runner_save(session_runner(session));
    MEMBERS_OPEN(&content, MEMBER_TEXT("status", "ok"));
    if (!kind->answer(&question, &content, &err)) {
        buffer_clear(&content);
        MEMBERS_OPEN(&content, MEMBER_TEXT("status", "error"),
                     MEMBER_TEXT("ename", "RequestRefused"), MEMBER_TEXT("evalue", err.message),
                     MEMBER_LITERAL("traceback", "[]"));
    }
    buffer_add(&content, "}");
    return compose_message(kernel_author(kernel), request->channel, kind->reply,
                           request->parts[PART_HEADER], buffer_bytes(&content));
}
