#include "sessions/executions/history.h"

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
        store_read(store, SQL("SELECT key FROM executions WHERE id = ? AND session = ? "
                              "AND status != 'inherited'",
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

bool history_list(struct store *store, int64_t session_key, int64_t after, int64_t *keys,
                  size_t *count, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT key FROM executions WHERE session = ? AND key > ? AND "
                              "status != 'inherited' ORDER BY key LIMIT ?",
                              SQL_INT(session_key), SQL_INT(after), SQL_INT(*count)));

    for (*count = 0; rows_next(&rows);)
        keys[(*count)++] = rows_int(&rows, 0);
    return rows_check(&rows, err);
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
    struct output_range range = {0, key, after, INT64_MAX, OUTPUT_ROWS_ALL};

    return output_rows_read(store, &range, take, context, err);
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

bool history_write(struct store *store, int64_t key, const struct execution_view *view,
                   struct buffer *out, struct error *err)
{
    struct execution_json *json = execution_json_new(store, key, view);
    bool is_done = false;

    while (!is_done && execution_json_next(json, out, &is_done, err)) {
    }
    execution_json_free(json);
    return is_done;
}
