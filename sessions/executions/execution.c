#include "sessions/executions/execution.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_raw.h"
#include "protocol/jupyter/compose.h"
#include "protocol/nbformat/members.h"
#include "protocol/nbformat/widgets.h"
#include "sessions/executions/plan.h"
#include "sessions/notebook/state_log.h"

/* The whole of a long traceback is in the outputs; the summary need not repeat it. */
#define MAX_ERROR_MEMBER_BYTES (256 * KIB)

/* Of the answers that a Jupyter client gives one cell, which are kept for a replay. */
#define MAX_ANSWER_BYTES (64 * KIB)

/* The output of one execution that may wait for room on the disk. */
#define MAX_UNSAVED_BYTES (16 * MIB)

enum {
    RETRY_MS = 250
};

static struct execution *execution_new(int64_t key, const struct record *session,
                                       const struct limits *limits, uint64_t message_key)
{
    struct execution *execution = alloc_zeroed(sizeof(*execution));

    execution->key = key;
    execution->message_key = message_key;
    execution->count = -1;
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
                           SQL_INT(charge_for(1, origin->code.len)), SQL_INT(origin->session->key)),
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

    execution->status = execution_status_parse(rows_text(row, 1));
    execution->recording.last_number = rows_int(row, 2);
    execution->recording.recorded_bytes = rows_int(row, 3);
    execution->recording.truncated = rows_int(row, 4);
    execution->last_event = execution->recorded_event = (uint64_t)rows_int(row, 6);
    if (execution_status_is_final(execution->status))
        return execution;
    execution->id = uuid_of(rows_text(row, 7));
    execution->count = rows_int(row, 8);
    execution->state_lost = rows_int(row, 9);
    progress_read(rows_bytes(row, 10), execution);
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
    message_release(execution->request);
    message_release(execution->prompt);
    execution_options_clear(&execution->options);
    buffer_clear(&execution->error);
    buffer_clear(&execution->files);
    buffer_clear(&execution->table);
    widgets_free(execution->widgets);
    free(execution->changed_kernel);
    free(execution);
}

void execution_note_answer(struct execution *execution, const struct message *reply)
{
    AUTO_BUFFER struct buffer answer = {0};

    json_raw_decode(message_field(reply, PART_CONTENT, "value"), &answer);
    execution->answer_bytes += 1 + answer.len;
    if (execution->answer_bytes <= MAX_ANSWER_BYTES && !execution->asked_password)
        string_list_add(&execution->options.inputs, buffer_bytes(&answer).data);
}

void execution_set_error(struct execution *execution, const char *ename, const char *format, ...)
{
    struct bytes old = json_raw_member(buffer_bytes(&execution->error), "traceback");
    struct buffer error = {0};
    char evalue[2048];
    va_list args;

    va_start(args, format);
    vsnprintf(evalue, sizeof(evalue), format, args);
    va_end(args);
    buffer_format(&error, "{\"ename\":\"%s\",\"evalue\":", ename);
    json_raw_add_string(&error, bytes_of(evalue));
    buffer_add(&error, ",\"traceback\":");
    buffer_append(&error, old.len > 0 ? old : BYTES("[]"));
    buffer_add(&error, "}");
    buffer_clear(&execution->error);
    execution->error = error;
}

static void add_string_member(struct buffer *out, const struct message *message, const char *key)
{
    AUTO_BUFFER struct buffer text = {0};

    json_raw_decode(message_field(message, PART_CONTENT, key), &text);
    buffer_format(out, "\"%s\":", key);
    json_raw_add_string(
        out, (struct bytes){buffer_bytes(&text).data,
                            text.len < MAX_ERROR_MEMBER_BYTES ? text.len : MAX_ERROR_MEMBER_BYTES});
}

/* From an error output or a failed reply, whichever says something. Both are hostile. */
static void copy_error(struct execution *execution, const struct message *message)
{
    struct json_raw_cursor lines = {.container = message_field(message, PART_CONTENT, "traceback")};
    struct buffer *out = &execution->error;

    if (message_field(message, PART_CONTENT, "ename").len == 0)
        return;
    buffer_clear(out);
    buffer_add(out, "{");
    add_string_member(out, message, "ename");
    buffer_add(out, ",");
    add_string_member(out, message, "evalue");
    buffer_add(out, ",\"traceback\":[");
    for (size_t start = out->len; json_raw_next(&lines);) {
        if (!json_raw_is_string(lines.value) ||
            out->len - start + lines.value.len > MAX_ERROR_MEMBER_BYTES)
            continue;
        buffer_add(out, out->len > start ? "," : "");
        buffer_append(out, lines.value);
    }
    buffer_add(out, "]}");
}

/* IPython answers `len?` in its reply, and JupyterLab shows that among the outputs. */
static void take_page(struct execution *execution, const struct message *reply)
{
    struct json_raw_cursor payloads = {.container = message_field(reply, PART_CONTENT, "payload")};
    AUTO_BUFFER struct buffer content = {0};

    while (content.len == 0 && json_raw_next(&payloads)) {
        struct bytes data = json_raw_member(payloads.value, "data");

        if (json_raw_says(json_raw_member(payloads.value, "source"), "page") &&
            json_raw_is_object(data))
            members_replace(BYTES("{}"), "data", data, &content);
    }
    if (content.len == 0)
        return;

    AUTO_MESSAGE struct message *display =
        compose_message(&(struct author){0}, CHANNEL_IOPUB, "display_data",
                        reply->parts[PART_PARENT], buffer_bytes(&content));
    recording_add(&execution->recording, display);
}

static void take_reply(struct execution *execution, const struct message *reply)
{
    struct bytes status = message_field(reply, PART_CONTENT, "status");

    execution->reply = json_raw_says(status, "ok")      ? EXECUTION_OK
                       : json_raw_says(status, "error") ? EXECUTION_ERROR
                                                        : EXECUTION_ABORTED;
    if (execution->reply == EXECUTION_ERROR && execution->error.len == 0)
        copy_error(execution, reply);

    /* A stored cell's outputs are those that nbclient would give it. */
    if (execution->options.batch == 0)
        take_page(execution, reply);
}

static void take_count(struct execution *execution, const struct message *message)
{
    int64_t count;

    if (json_raw_integer(message_field(message, PART_CONTENT, "execution_count"), &count) &&
        count >= 0)
        execution->count = count;
}

void execution_follow(struct execution *execution, struct message *message)
{
    execution->is_dirty = true;
    execution->recording.truncated |= compose_has_mark(message, MARK_LEFT_OUT);
    if (compose_has_mark(message, MARK_DEADLINE)) {
        execution->timed_out = true;
        if (execution->is_ours)
            return; /* its status says as much */
    }

    AUTO_MESSAGE struct message *shown = widgets_follow(&execution->widgets, message);
    if (recording_add(&execution->recording, shown)) {
        if (message_is(message, "error"))
            copy_error(execution, message);
    } else if (message_is(message, "execute_reply")) {
        take_reply(execution, message);
        take_count(execution, message);
    } else if (message_is(message, "execute_input")) {
        execution->has_input_echo = true;
        take_count(execution, message);
    } else if (message_is(message, "input_request")) {
        execution->asked_password |=
            bytes_is(message_field(message, PART_CONTENT, "password"), "true");
    } else if (message_is_status(message, "idle")) {
        execution->is_idle = true;
    } else if (message_is_status(message, "busy") && execution->status == EXECUTION_QUEUED) {
        execution->status = EXECUTION_RUNNING;
        execution->started_us = clock_wall_us();
    }
}

void execution_judge(struct execution *execution, bool was_interrupted)
{
    struct bytes ename = json_raw_member(buffer_bytes(&execution->error), "ename");
    bool failed = execution->reply != EXECUTION_OK;

    execution->status = execution->reply;
    if (execution->timed_out) {
        execution->status = EXECUTION_TIMEOUT;
        execution_set_error(execution, "Timeout",
                            "the cell passed its limit of %g s (timeout_s); %s",
                            execution->options.timeout_s,
                            execution->is_restored ? "its variables were restored"
                            : execution->state_lost
                                ? "the kernel did not survive the interrupt, so its state was lost"
                                : "it was interrupted, and its variables are kept");
    } else if (execution->reply == EXECUTION_DIED) {
        return;
    } else if (execution->lacked_input && (failed || was_interrupted)) {
        execution->status = EXECUTION_ERROR;
        execution_set_error(execution, "InputRequired",
                            "the cell asked for more input than \"inputs\" supplied");
    } else if (failed && execution->has_input_echo && !execution->state_lost &&
               (was_interrupted || json_raw_says(ename, "KeyboardInterrupt"))) {
        execution->status = EXECUTION_INTERRUPTED;
    } else if (!failed) {
        buffer_clear(&execution->error); /* code may display an error and carry on */
    } else if (execution->reply == EXECUTION_ERROR && execution->error.len == 0) {
        execution_set_error(execution, "Error", "the kernel did not say what failed");
    }
}

static struct sql_value json_or_null(const struct buffer *json)
{
    return json->len > 0 ? SQL_BYTES(buffer_bytes(json)) : SQL_NULL;
}

/* A revived execution knows nothing but its output, so what it lacks stays as it is. */
static bool write_row(const struct execution *execution, struct store *store, struct error *err)
{
    const struct recording *recording = &execution->recording;
    bool is_final = execution_status_is_final(execution->status);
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
            SQL_TEXT(execution_status_name(execution->status)), SQL_INT(recording->last_number),
            SQL_INT(recording->recorded_bytes), SQL_INT(recording->truncated),
            execution->count >= 0 ? SQL_INT(execution->count) : SQL_NULL,
            SQL_INT(execution->duration_us), SQL_INT(execution->state_lost),
            SQL_INT(execution->is_restored), is_judged ? json_or_null(&execution->error) : SQL_NULL,
            json_or_null(&execution->files), json_or_null(&execution->table),
            SQL_INT(execution->last_event), SQL_INT(is_final), SQL_TEXT(progress),
            SQL_INT(execution->files_truncated), SQL_INT(execution->key)),
        err);
}

static bool log_state(const struct execution *execution, struct store *store, struct error *err)
{
    struct state_run run = {execution->options.timeout_s, execution->failed_line,
                            execution->options.inputs, execution->options.env};

    return !execution->changed_kernel ||
           state_log_run(store, execution->recording.session_key, execution->changed_kernel,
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
        free(TAKE(execution->changed_kernel));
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
