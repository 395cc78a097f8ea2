#include "sessions/executions/history.h"

#include <stdio.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_raw.h"

static bool expect_row(struct rows *rows, struct error *err)
{
    return rows_next(rows) ||
           (rows_check(rows, err) && error_set(err, ERROR_NOT_FOUND, "there is no such execution"));
}

static bool read_key(struct rows *rows, int64_t *key, struct error *err)
{
    if (!expect_row(rows, err))
        return false;
    *key = rows_int(rows, 0);
    return true;
}

bool history_find(struct store *store, const struct record *session, const char *id, int64_t *key,
                  struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT key FROM executions WHERE id = ? AND session = ?",
                              SQL_TEXT(id), SQL_INT(session->key)));

    return read_key(&rows, key, err);
}

bool history_find_repeated(struct store *store, const struct record *session,
                           const struct idempotency *idempotency, int64_t *key, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store,
        SQL("SELECT key, fingerprint FROM executions WHERE session = ? AND idempotency_key = ?",
            SQL_INT(session->key), SQL_TEXT(idempotency->key)));

    return read_key(&rows, key, err) && idempotency_check(idempotency, rows_int(&rows, 1), err);
}

bool history_find_next(struct store *store, const struct record *session, int64_t *key,
                       struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT key FROM executions WHERE session = ? AND key > ? ORDER BY key LIMIT 1",
                   SQL_INT(session->key), SQL_INT(*key)));

    return read_key(&rows, key, err);
}

bool history_summarize(struct store *store, int64_t key, struct execution_summary *summary,
                       struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT id, status FROM executions WHERE key = ?", SQL_INT(key)));

    if (!expect_row(&rows, err))
        return false;
    summary->id = uuid_of(rows_text(&rows, 0));
    summary->status = execution_status_parse(rows_text(&rows, 1));
    return true;
}

bool history_read_outcome(struct store *store, int64_t key, struct execution_outcome *outcome,
                          struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store,
        SQL("SELECT status, coalesce(execution_count, -1), error FROM executions WHERE key = ?",
            SQL_INT(key)));

    if (!expect_row(&rows, err))
        return false;
    outcome->status = execution_status_parse(rows_text(&rows, 0));
    outcome->count = rows_int(&rows, 1);
    buffer_append(&outcome->error, rows_bytes(&rows, 2));
    return true;
}

bool history_replay(struct store *store, int64_t key, int64_t after,
                    bool (*take)(const struct output_event *event, void *context), void *context,
                    struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT number, type, content FROM outputs "
                              "WHERE execution = ? AND number > ? ORDER BY number",
                              SQL_INT(key), SQL_INT(after)));

    while (rows_next(&rows)) {
        struct output_event event = {rows_int(&rows, 0), rows_bytes(&rows, 1),
                                     rows_bytes(&rows, 2)};

        if (!take(&event, context))
            break;
    }
    return rows_check(&rows, err);
}

const char *history_write_event(const struct output_event *event, struct buffer *out)
{
    bool is_update = bytes_is(event->type, "update_display_data");

    if (bytes_is(event->type, "clear_output")) {
        buffer_add(out, "{}");
        return "clear_output";
    }
    output_write_one(is_update ? BYTES("display_data") : event->type, event->content, out);

    struct bytes id = json_raw_member(json_raw_member(event->content, "transient"), "display_id");
    if (json_raw_is_string(id)) {
        out->len--; /* reopens the object */
        buffer_add(out, ",\"transient\":{\"display_id\":");
        buffer_append(out, id);
        buffer_add(out, "}}");
    }
    return is_update ? "update_display" : "output";
}

static bool fold(const struct output_event *event, void *outputs)
{
    if (!bytes_is(event->type, "clear_output") && !bytes_is(event->type, "update_display_data"))
        outputs_add(outputs, event->type, event->content);
    return true;
}

bool record_fold_outputs(struct store *store, int64_t key, struct outputs *outputs,
                         struct error *err)
{
    return history_replay(store, key, 0, fold, outputs, err);
}

enum column {
    COLUMN_ID,
    COLUMN_SESSION_ID,
    COLUMN_CELL_ID,
    COLUMN_KERNEL,
    COLUMN_CODE,
    COLUMN_STATUS,
    COLUMN_EXECUTION_COUNT,
    COLUMN_ERROR,
    COLUMN_FILES,
    COLUMN_TABLE,
    COLUMN_TRUNCATED,
    COLUMN_STATE_LOST,
    COLUMN_RESTORED,
    COLUMN_DURATION,
    COLUMN_CREATED,
};

static void add_string(struct buffer *out, const char *key, struct bytes text)
{
    buffer_format(out, "\"%s\":", key);
    json_raw_add_string(out, text);
    buffer_add(out, ",");
}

/* For columns that hold JSON, or a number. */
static void add_raw(struct buffer *out, const char *key, struct bytes json, const char *fallback)
{
    buffer_format(out, "\"%s\":", key);
    buffer_append(out, json.len > 0 ? json : bytes_of(fallback));
    buffer_add(out, ",");
}

/* A cell that died, ran out of time, lacked input or was never run may have no output that says so.
 */
static void add_verdict(struct buffer *text, const struct rows *row)
{
    enum execution_status status = execution_status_parse(rows_text(row, COLUMN_STATUS));
    struct bytes ename = json_raw_member(rows_bytes(row, COLUMN_ERROR), "ename");
    struct bytes evalue = json_raw_member(rows_bytes(row, COLUMN_ERROR), "evalue");
    bool is_told = status == EXECUTION_DIED && strstr(buffer_bytes(text).data, "KernelDied");

    if ((status < EXECUTION_TIMEOUT && !json_raw_says(ename, "InputRequired")) || is_told)
        return;
    if (text->len > 0 && text->data[text->len - 1] != '\n')
        buffer_add(text, "\n");
    buffer_format(text, "[%s%s", execution_status_name(status), evalue.len > 0 ? ": " : "");
    json_raw_decode(evalue, text);
    buffer_add(text, "]\n");
}

static void add_outputs(struct buffer *out, const struct rows *row, struct outputs *outputs,
                        const struct execution_view *view)
{
    AUTO_FREE char *url =
        alloc_format("%s/%s/executions/%s/outputs", view->sessions_url,
                     rows_text(row, COLUMN_SESSION_ID), rows_text(row, COLUMN_ID));
    struct output_references references = {view->inline_bytes, url};
    AUTO_BUFFER struct buffer text = {0};

    buffer_add(out, "\"outputs\":");
    outputs_write(outputs, out, view->inline_bytes > 0 ? &references : NULL);
    buffer_add(out, ",");
    for (const char *const *name = (const char *[]){"stdout", "stderr", NULL}; *name; name++) {
        outputs_stream(outputs, *name, &text);
        add_string(out, *name, buffer_bytes(&text));
        buffer_clear(&text);
    }
    outputs_text(outputs, &text);
    add_verdict(&text, row);
    add_string(out, "text", buffer_bytes(&text));
}

static void add_members(struct buffer *out, const struct rows *row, struct outputs *outputs,
                        const struct execution_view *view)
{
    add_string(out, "id", rows_bytes(row, COLUMN_ID));
    add_string(out, "status", rows_bytes(row, COLUMN_STATUS));
    add_raw(out, "execution_count", rows_bytes(row, COLUMN_EXECUTION_COUNT), "null");
    add_outputs(out, row, outputs, view);
    add_raw(out, "error", rows_bytes(row, COLUMN_ERROR), "null");
    add_raw(out, "table", rows_bytes(row, COLUMN_TABLE), "null");
    add_raw(out, "files", rows_bytes(row, COLUMN_FILES), "[]");
    add_string(out, "session_id", rows_bytes(row, COLUMN_SESSION_ID));
    add_string(out, "cell_id", rows_bytes(row, COLUMN_CELL_ID));
    add_string(out, "kernel", rows_bytes(row, COLUMN_KERNEL));
    add_string(out, "code", rows_bytes(row, COLUMN_CODE));
    buffer_format(out,
                  "\"truncated\":%s,\"state_lost\":%s,\"restored\":%s,\"duration_ms\":%.3f,"
                  "\"created_at\":\"%s\"",
                  rows_int(row, COLUMN_TRUNCATED) ? "true" : "false",
                  rows_int(row, COLUMN_STATE_LOST) ? "true" : "false",
                  rows_int(row, COLUMN_RESTORED) ? "true" : "false",
                  (double)rows_int(row, COLUMN_DURATION) / 1000,
                  clock_format(rows_int(row, COLUMN_CREATED)).text);
}

bool history_write(struct store *store, int64_t key, const struct execution_view *view,
                   struct buffer *out, struct error *err)
{
    AUTO_ROWS struct rows row = store_read(
        store,
        SQL("SELECT e.id, s.id, cell_id, kernel, code, status, execution_count, error, files, "
            "result_table, truncated, state_lost, restored, duration_us, e.created "
            "FROM executions e JOIN sessions s ON s.key = e.session WHERE e.key = ?",
            SQL_INT(key)));

    AUTO_OUTPUTS struct outputs *outputs = outputs_new();

    if (!expect_row(&row, err) || !record_fold_outputs(store, key, outputs, err))
        return false;
    buffer_add(out, "{");
    add_members(out, &row, outputs, view);
    buffer_add(out, "}");
    return true;
}
