/* Fills a command table from the store, and squares it with the report of an adopted shim. */

#include "sessions/commands/internal.h"

#include <signal.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "sessions/commands/memory.h"

#define CUT_SHORT "its session ended: the gateway went, and the session was not adopted"

static void load_end(struct command *command, json_t *json)
{
    struct command_state *state = &command->state;
    const char *status, *error = NULL;
    json_int_t duration_ms, bytes[COMMAND_STREAM_COUNT];

    if (json_unpack(json, "{ss si si s?s sI s[II]}", "status", &status, "exit_code",
                    &state->exit_code, "signal", &state->signal, "error", &error, "duration_ms",
                    &duration_ms, "bytes", &bytes[COMMAND_STDOUT], &bytes[COMMAND_STDERR]) < 0)
        return;
    state->status = COMMAND_EXITED;
    while (state->status < COMMAND_FAILED &&
           strcmp(command_status_name(state->status), status) != 0)
        state->status++;
    state->error = alloc_string(error);
    command->ended_ms = command->started_ms + duration_ms;
    command->is_unloaded = true;
    command->unloaded.end = (struct transcript_cursor){{(uint64_t)bytes[0], (uint64_t)bytes[1]}};
}

static char *read_key(const json_t *json)
{
    const char *encoded = json_string_value(json_object_get(json, "key_base64"));
    AUTO_BUFFER struct buffer key = {0};

    if (encoded && base64_decode(bytes_of(encoded), &key))
        return buffer_take(&key);
    return alloc_string(json_string_value(json_object_get(json, "key")));
}

/* NULL if the row is damaged. */
static struct command *load_state(struct command_table *table, uint32_t number, json_t *json)
{
    struct command_state state = {.number = number};
    const char *id;
    int on_terminal, input_closed;
    json_int_t created_us, fingerprint, pid = 0, output_bytes = (json_int_t)table->output_bytes;

    if (json_unpack(json, "{ss sb sF sI s?I s?I sb sI}", "id", &id, "terminal", &on_terminal,
                    "timeout_s", &state.timeout_s, "created", &created_us, "pid", &pid,
                    "output_bytes", &output_bytes, "input_closed", &input_closed, "fingerprint",
                    &fingerprint) < 0)
        return NULL;
    json_field_strings(json, "argv", &state.argv, &(struct error){0});
    state.id = uuid_of(id);
    state.on_terminal = on_terminal;
    state.created_us = created_us;
    state.pid = (uint32_t)pid;

    struct command *command = command_new(table, &state, (size_t)MAX(output_bytes, 1));
    command->started_ms -= MAX(clock_wall_us() - created_us, 0) / 1000;
    command->input_closed = input_closed;
    command->fingerprint = (uint64_t)fingerprint;
    command->idempotency_key = read_key(json);
    command->is_unconfirmed = true;
    return command;
}

static json_t *cut_short(const json_t *json)
{
    int64_t age_us = clock_wall_us() - json_integer_value(json_object_get(json, "created"));

    return json_pack("{ss si si ss sI s[ii]}", "status", command_status_name(COMMAND_KILLED),
                     "exit_code", 0, "signal", SIGKILL, "error", CUT_SHORT, "duration_ms",
                     (json_int_t)MAX(age_us, 0) / 1000, "bytes", 0, 0);
}

static bool load_output(struct command *command, struct store *store, struct error *err)
{
    if (!command->is_unloaded)
        return stored_output_load(&command->stored, command->transcript, store, err);
    return stored_output_summarize(&command->stored, store,
                                   transcript_limit_bytes(command->transcript), &command->unloaded,
                                   err);
}

static bool load_commands(struct command_table *table, bool may_be_running, struct error *err)
{
    struct store *store = table->store;
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT number, json FROM commands WHERE session = ? ORDER BY number",
                              SQL_INT(table->session_key)));

    while (rows_next(&rows)) {
        AUTO_JSON json_t *json = json_parse_object(rows_bytes(&rows, 1), err);
        struct command *command = load_state(table, (uint32_t)rows_int(&rows, 0), json);

        if (!command)
            continue;
        if (!may_be_running && !json_object_get(json, "end"))
            json_object_set_new(json, "end", cut_short(json));
        load_end(command, json_object_get(json, "end"));
        if (!load_output(command, store, err))
            return false;
        memory_count(command);
    }
    return rows_check(&rows, err);
}

/* A gateway may have ended part of the way through a forgotten command's output. */
static bool load_forgotten(struct command_table *table, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(table->store, SQL("SELECT command FROM command_output WHERE session = ?1 "
                                     "EXCEPT SELECT number FROM commands WHERE session = ?1",
                                     SQL_INT(table->session_key)));

    while (rows_next(&rows)) {
        uint32_t number = (uint32_t)rows_int(&rows, 0);

        table->last_number = MAX(table->last_number, number);
        command_table_delete_later(table, number);
        command_table_save_soon(table);
    }
    return rows_check(&rows, err);
}

bool command_table_load(struct command_table *table, bool may_be_running, struct error *err)
{
    if (load_commands(table, may_be_running, err) && load_forgotten(table, err))
        return true;
    while (!TAILQ_EMPTY(&table->commands))
        command_free(TAILQ_FIRST(&table->commands));
    return false;
}

void command_table_confirm(struct command_table *table, const struct frame *report)
{
    uint32_t number = report->header.target;
    struct command *command;

    send_queue_assume_jail(table->send_queue);
    table->last_number = MAX(table->last_number, number);
    TAILQ_FOREACH (command, &table->commands, entry) {
        if (command->state.number == number && command_is_running(command)) {
            command->is_unconfirmed = false;
            command->state.pid = report->header.argument;
            return;
        }
    }
    send_queue_send(table->send_queue, REQUEST_SIGNAL_COMMAND, number, SIGKILL, NULL);
}

void command_table_settle(struct command_table *table)
{
    struct command *command;

    TAILQ_FOREACH (command, &table->commands, entry) {
        if (command->is_unconfirmed && command_is_running(command))
            command_fail(command, "the gateway ended before it could start");
    }
}

/* Returns false if none is left after `*number`, or on failure. */
static bool write_off_next(struct store *store, int64_t session_key, int64_t *number, bool *failed,
                           struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT number, json FROM commands WHERE session = ? AND number > ? "
                              "ORDER BY number LIMIT 1",
                              SQL_INT(session_key), SQL_INT(*number)));

    if (!rows_next(&rows)) {
        *failed = !rows_check(&rows, err);
        return false;
    }
    *number = rows_int(&rows, 0);

    AUTO_JSON json_t *json = json_parse_object(rows_bytes(&rows, 1), err);
    rows_close(&rows);
    if (!json || json_object_get(json, "end"))
        return true;
    json_object_set_new(json, "end", cut_short(json));

    AUTO_FREE char *text = json_to_text(json);
    *failed = !store_write(store,
                           SQL("UPDATE commands SET json = ? WHERE session = ? AND number = ?",
                               SQL_BYTES(bytes_of(text)), SQL_INT(session_key), SQL_INT(*number)),
                           err);
    return !*failed;
}

bool command_table_write_off(struct store *store, int64_t session_key, struct error *err)
{
    int64_t number = 0;
    bool failed = false;

    while (write_off_next(store, session_key, &number, &failed, err))
        continue;
    return !failed && command_table_store_size(store, session_key, err);
}
