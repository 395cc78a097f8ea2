#include "sessions/executions/history.h"

#include "protocol/jupyter/message.h"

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

bool history_find_request(struct store *store, const struct record *session, struct bytes header,
                          int64_t *key, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT key FROM executions WHERE session = ? AND message_key = ? "
                              "AND status != 'inherited' ORDER BY key DESC LIMIT 1",
                              SQL_INT(session->key), SQL_INT(message_key(header))));

    return read_key(&rows, key, err);
}

static bool read_keys(struct rows *rows, int64_t *keys, size_t *count, struct error *err)
{
    for (*count = 0; rows_next(rows);)
        keys[(*count)++] = rows_int(rows, 0);
    return rows_check(rows, err);
}

bool history_list(struct store *store, int64_t session_key, int64_t after, int64_t *keys,
                  size_t *count, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT key FROM executions WHERE session = ? AND key > ? AND "
                              "status != 'inherited' ORDER BY key LIMIT ?",
                              SQL_INT(session_key), SQL_INT(after), SQL_INT(*count)));

    return read_keys(&rows, keys, count, err);
}

bool history_list_latest(struct store *store, int64_t session_key, int64_t *keys, size_t *count,
                         struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT key FROM executions WHERE session = ? AND "
                              "status != 'inherited' ORDER BY key DESC LIMIT ?",
                              SQL_INT(session_key), SQL_INT(*count)));

    return read_keys(&rows, keys, count, err);
}

bool history_read_timeline(struct store *store, int64_t session_key, int64_t limit,
                           void (*take)(const struct timeline_entry *entry, void *context),
                           void *context, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT id, status, last_output, EXISTS (SELECT 1 FROM outputs "
                   "WHERE execution = executions.key AND display NOTNULL) FROM executions "
                   "WHERE session = ? AND status != 'inherited' ORDER BY key DESC LIMIT ?",
                   SQL_INT(session_key), SQL_INT(limit)));

    while (rows_next(&rows)) {
        take(&(struct timeline_entry){rows_text(&rows, 0), rows_text(&rows, 1), rows_int(&rows, 2),
                                      rows_int(&rows, 3)},
             context);
    }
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

bool history_read_row(struct store *store, int64_t key, struct execution_row *row,
                      struct error *err)
{
    struct rows *rows = &row->source;

    *rows = store_read(
        store,
        SQL("SELECT e.id, s.id, cell_id, kernel, code, status, coalesce(execution_count, -1), "
            "error, files, result_table, truncated, files_truncated, state_lost, restored, "
            "duration_us, e.created, s.key, last_output "
            "FROM executions e JOIN sessions s ON s.key = e.session "
            "WHERE e.key = ? AND status != 'inherited'",
            SQL_INT(key)));
    if (!expect_row(rows, err))
        return false;
    row->id = rows_text(rows, 0);
    row->session_id = rows_text(rows, 1);
    row->cell_id = rows_bytes(rows, 2);
    row->kernel = rows_bytes(rows, 3);
    row->code = rows_bytes(rows, 4);
    row->status = execution_status_parse(rows_text(rows, 5));
    row->count = rows_int(rows, 6);
    row->error = rows_bytes(rows, 7);
    row->files = rows_bytes(rows, 8);
    row->table = rows_bytes(rows, 9);
    row->truncated = rows_int(rows, 10);
    row->files_truncated = rows_int(rows, 11);
    row->state_lost = rows_int(rows, 12);
    row->is_restored = rows_int(rows, 13);
    row->duration_us = rows_int(rows, 14);
    row->created_us = rows_int(rows, 15);
    row->outputs = (struct output_cursor){
        .session_key = rows_int(rows, 16), .execution_key = key, .last_number = rows_int(rows, 17)};
    return true;
}

void execution_row_clear(struct execution_row *row)
{
    rows_close(&row->source);
}

bool history_replay(struct store *store, int64_t key, int64_t after,
                    bool (*take)(const struct output_event *event, void *context), void *context,
                    struct error *err)
{
    struct output_range range = {0, key, after, INT64_MAX, OUTPUT_ROWS_ALL};

    return output_rows_read(store, &range, take, context, err);
}
