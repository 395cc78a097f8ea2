#include "sessions/executions/execution.h"

#include <errno.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/nbformat/widgets.h"
#include "sessions/executions/host_calls.h"
#include "sessions/executions/plan.h"
#include "sessions/notebook/public.h"

/* The output of one execution that may wait for room on the disk. */
#define MAX_UNSAVED_BYTES (16 * MIB)

enum {
    RETRY_MS = 250
};

static struct execution *execution_new(int64_t key, const struct record *session,
                                       const struct limits *limits, uint64_t message_key)
{
    struct execution *execution = alloc_zeroed(sizeof(*execution));

    execution->state = STATE_NEW;
    execution->key = key;
    execution->message_key = message_key;
    execution->result.count = -1;
    execution->recording = (struct recording){
        .session_key = session->key,
        .execution_key = key,
        /* Room for one message of the largest size, and for two full streams, escaped. */
        .max_bytes = limits->message_bytes + 4 * limits->output_bytes,
        .max_session_bytes = limits->disk_mb * (int64_t)MIB,
    };
    recording_init(&execution->recording);
    return execution;
}

static bool insert(struct store *store, struct uuid id, const struct execution_origin *origin,
                   int64_t *key, struct error *err)
{
    int64_t session = origin->session->key;
    char cell_id[65];

    if (!store_write(
            store,
            SQL("INSERT INTO executions (id, session, kernel, status, message_key, created, "
                "idempotency_key, fingerprint, plan, code) "
                "VALUES (?, ?, ?, 'queued', ?, ?, ?, ?, CAST(? AS BLOB), ?)",
                SQL_TEXT(id.text), SQL_INT(session), SQL_TEXT(origin->kernel),
                SQL_INT(origin->message_key), SQL_INT(clock_wall_us()),
                SQL_TEXT(origin->idempotency.key), SQL_INT(origin->idempotency.fingerprint),
                SQL_TEXT(origin->plan), SQL_BYTES(origin->code)),
            err))
        return false;
    *key = store_inserted_key(store);

    struct notebook_run run = {.cell_id = origin->cell_id,
                               .source = origin->code,
                               .kernel = origin->cell_kernel,
                               .sql = origin->sql,
                               .execution_key = *key,
                               .tie = origin->tie};
    return notebook_note_run(store, session, &run, cell_id, err) &&
           store_write(store,
                       SQL("UPDATE executions SET cell_id = ? WHERE key = ?", SQL_TEXT(cell_id),
                           SQL_INT(*key)),
                       err);
}

/* Code counts towards the session's record as output does, but is refused rather than cut. */
static int64_t charge_for(size_t count, size_t code_bytes)
{
    enum {
        ROWS_OVERHEAD_BYTES = 512
    };

    return (int64_t)(2 * code_bytes + count * ROWS_OVERHEAD_BYTES);
}

bool execution_check_record(struct store *store, const struct record *session,
                            const struct limits *limits, size_t count, size_t code_bytes,
                            struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT recorded_bytes FROM sessions WHERE key = ?", SQL_INT(session->key)));
    int64_t bytes = (rows_next(&rows) ? rows_int(&rows, 0) : 0) + charge_for(count, code_bytes);

    return rows_check(&rows, err) &&
           (bytes < 2 * limits->disk_mb * (int64_t)MIB ||
            error_set(err, ERROR_TOO_LARGE,
                      "the session's record of executions is full (disk_mb)"));
}

static bool count_code(struct store *store, const struct execution_origin *origin,
                       struct error *err)
{
    return execution_check_record(store, origin->session, origin->limits, 0, 0, err) &&
           store_write(store,
                       SQL("UPDATE sessions SET recorded_bytes = recorded_bytes + ? WHERE key = ?",
                           SQL_INT(charge_for(1, origin->code.len + strlen(origin->sql ?: ""))),
                           SQL_INT(origin->session->key)),
                       err);
}

struct execution *execution_create(struct store *store, struct uuid id,
                                   const struct execution_origin *origin, struct error *err)
{
    int64_t key = 0;

    if (!store_begin(store, err) ||
        !store_finish(store, count_code(store, origin, err) && insert(store, id, origin, &key, err),
                      err))
        return NULL;

    struct execution *execution =
        execution_new(key, origin->session, origin->limits, origin->message_key);
    execution->id = id;
    return execution;
}

struct execution *execution_load(const struct rows *row, const struct record *session,
                                 const struct limits *limits)
{
    struct execution *execution =
        execution_new(rows_int(row, 0), session, limits, (uint64_t)rows_int(row, 5));

    execution->result.status = execution_status_parse(rows_text(row, 1));
    execution->recording.last_number = rows_int(row, 2);
    execution->recording.recorded_bytes = rows_int(row, 3);
    execution->recording.truncated = rows_int(row, 4);
    execution->last_event = execution->recovery.recorded_event = (uint64_t)rows_int(row, 6);
    if (execution_status_is_final(execution->result.status)) {
        execution->state = STATE_FINISHED;
        return execution;
    }
    execution->id = uuid_of(rows_text(row, 7));
    execution->result.count = rows_int(row, 8);
    execution->result.variables = rows_int(row, 9) ? VARIABLES_LOST : VARIABLES_KEPT;
    return execution;
}

struct execution *execution_revive(struct store *store, const struct record *session,
                                   const struct limits *limits, uint64_t message_key)
{
    AUTO_ROWS struct rows row =
        store_read(store, SQL("SELECT " EXECUTION_COLUMNS " FROM executions "
                              "WHERE session = ? AND message_key = ? AND status != 'inherited' "
                              "ORDER BY key DESC LIMIT 1",
                              SQL_INT(session->key), SQL_INT(message_key)));

    if (!rows_next(&row) || !execution_status_is_final(execution_status_parse(rows_text(&row, 1))))
        return NULL;
    return execution_load(&row, session, limits);
}

void execution_free(struct execution *execution)
{
    if (!execution)
        return;
    recording_clear(&execution->recording);
    host_calls_free(execution->calls);
    message_release(execution->request);
    message_release(execution->recovery.prompt);
    execution_options_clear(&execution->options);
    buffer_clear(&execution->result.error);
    buffer_clear(&execution->result.files);
    buffer_clear(&execution->result.table);
    widgets_free(execution->widgets);
    free(execution->result.changed_kernel);
    free(execution);
}

static struct sql_value json_or_null(const struct buffer *json)
{
    return json->len > 0 ? SQL_BYTES(buffer_bytes(json)) : SQL_NULL;
}

static enum execution_status status_of(const struct execution *execution)
{
    if (execution->state == STATE_FINISHED)
        return execution->result.status;
    return execution->result.started_us != 0 ? EXECUTION_RUNNING : EXECUTION_QUEUED;
}

/* A revived execution knows nothing but its output, so what it lacks stays as it is. */
static bool write_row(const struct execution *execution, struct store *store, struct error *err)
{
    const struct recording *recording = &execution->recording;
    const struct execution_result *result = &execution->result;
    bool is_final = execution->state == STATE_FINISHED;
    bool is_judged = is_final && execution->id.text[0];
    AUTO_FREE char *progress = is_final ? NULL : progress_write(execution);

    return store_write(
        store,
        SQL("UPDATE executions SET status = ?, last_output = ?, recorded_bytes = ?, truncated = ?, "
            "execution_count = coalesce(?, execution_count), duration_us = max(?, duration_us), "
            "state_lost = max(?, state_lost), restored = max(?, restored), "
            "error = coalesce(?, error), files = coalesce(?, files), "
            "result_table = coalesce(?, result_table), last_event = ?, "
            "plan = iif(?, NULL, plan), progress = CAST(? AS BLOB), "
            "files_truncated = max(?, files_truncated) WHERE key = ?",
            SQL_TEXT(execution_status_name(status_of(execution))), SQL_INT(recording->last_number),
            SQL_INT(recording->recorded_bytes), SQL_INT(recording->truncated),
            result->count >= 0 ? SQL_INT(result->count) : SQL_NULL, SQL_INT(result->duration_us),
            SQL_INT(result->variables == VARIABLES_LOST),
            SQL_INT(result->variables == VARIABLES_RESTORED),
            is_judged ? json_or_null(&result->error) : SQL_NULL, json_or_null(&result->files),
            json_or_null(&result->table), SQL_INT(execution->last_event), SQL_INT(is_final),
            SQL_TEXT(progress), SQL_INT(result->files_truncated), SQL_INT(execution->key)),
        err);
}

static bool log_state(const struct execution *execution, struct store *store, struct error *err)
{
    struct state_run run = {execution->options.timeout_s, execution->result.failed_line,
                            execution->options.inputs, execution->options.env,
                            execution->options.sql};

    return !execution->result.changed_kernel ||
           state_log_run(store, execution->recording.session_key, execution->result.changed_kernel,
                         execution->key, &run, err);
}

bool execution_save(struct execution *execution, struct store *store, struct error *err)
{
    for (struct message *update; (update = widgets_next_update(execution->widgets));
         message_release(update))
        recording_add(&execution->recording, update);

    struct recording before = execution->recording;
    bool saved =
        store_begin(store, err) &&
        store_finish(store,
                     recording_write(&execution->recording, store, err) &&
                         write_row(execution, store, err) && log_state(execution, store, err),
                     err);

    if (saved) {
        recording_clear(&execution->recording);
        free(TAKE(execution->result.changed_kernel));
    } else {
        execution->recording = before;
    }
    if (!saved && (err->errnum != ENOSPC || before.pending_bytes > MAX_UNSAVED_BYTES))
        recording_give_up(&execution->recording);
    execution->retry_at_ms = saved ? 0 : clock_now_ms() + RETRY_MS;
    execution->is_dirty = !saved;
    return saved;
}

bool execution_is_due(const struct execution *execution)
{
    return execution->is_dirty && (clock_now_ms() >= execution->retry_at_ms ||
                                   execution->recording.pending_bytes > MAX_UNSAVED_BYTES);
}
