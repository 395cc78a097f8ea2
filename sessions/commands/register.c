/* Keeps commands in the store, for the next gateway: those that are running, and those that a retry
 * may yet ask for. Their output is not kept. */

#include "sessions/commands/internal.h"

#include <signal.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "sessions/session_internal.h"

static void change(const struct roster *roster, struct sql sql)
{
    const struct services *services = session_services(roster->session);
    struct error err;

    if (services->boot.text[0] && !store_write(services->store, sql, &err))
        log_warning(session_id(roster->session), "note a command: %s", err.message);
}

static json_t *end_to_json(const struct command *command)
{
    const struct command_state *state = &command->state;

    if (command_is_running(command))
        return NULL;
    return json_pack("{ss si si ss* sI s[II]}", "status", command_status_name(state->status),
                     "exit_code", state->exit_code, "signal", state->signal, "error", state->error,
                     "duration_ms", (json_int_t)command_duration_ms(command), "bytes",
                     (json_int_t)transcript_excerpt(command->transcript, COMMAND_STDOUT).end,
                     (json_int_t)transcript_excerpt(command->transcript, COMMAND_STDERR).end);
}

void register_add(const struct command *command)
{
    const struct command_state *state = &command->state;
    AUTO_JSON json_t *json =
        json_pack("{ss so sb sf sI sb sI ss* so*}", "id", state->id.text, "argv",
                  string_list_to_json(&state->argv), "terminal", state->on_terminal, "timeout_s",
                  state->timeout_s, "created", (json_int_t)state->created_us, "input_closed",
                  command->input_closed, "fingerprint", (json_int_t)command->fingerprint, "key",
                  command->idempotency_key, "end", end_to_json(command));
    AUTO_FREE char *text = json ? json_to_text(json) : NULL;

    if (text)
        change(command->roster, SQL("REPLACE INTO commands VALUES (?, ?, ?)",
                                    SQL_INT(session_record(command->roster->session)->key),
                                    SQL_INT(state->number), SQL_BYTES(bytes_of(text))));
}

void register_remove(const struct command *command)
{
    change(command->roster, SQL("DELETE FROM commands WHERE session = ? AND number = ?",
                                SQL_INT(session_record(command->roster->session)->key),
                                SQL_INT(command->state.number)));
}

static void inherit_end(struct command *command, json_t *json)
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
    for (enum command_stream stream = 0; stream < COMMAND_STREAM_COUNT; stream++)
        transcript_start_at(command->transcript, stream, (uint64_t)bytes[stream]);
    transcript_end(command->transcript);
}

static void inherit(struct roster *roster, uint32_t number, json_t *json)
{
    struct command_state state = {0};
    const char *id, *key = NULL;
    int on_terminal, input_closed;
    json_int_t created_us, fingerprint;

    if (json_unpack(json, "{ss sb sF sI sb sI s?s}", "id", &id, "terminal", &on_terminal,
                    "timeout_s", &state.timeout_s, "created", &created_us, "input_closed",
                    &input_closed, "fingerprint", &fingerprint, "key", &key) < 0)
        return;
    json_field_strings(json, "argv", &state.argv, &(struct error){0});
    state.on_terminal = on_terminal;
    roster->last_number = number - 1;

    struct command *command = command_new(roster, &state);
    command->state.id = uuid_of(id);
    command->state.created_us = created_us;
    command->started_ms -= MAX(clock_wall_us() - created_us, 0) / 1000;
    command->input_closed = input_closed;
    command->fingerprint = (uint64_t)fingerprint;
    command->idempotency_key = alloc_string(key);
    command->is_unconfirmed = true;
    inherit_end(command, json_object_get(json, "end"));
}

bool roster_inherit(struct roster *roster, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(session_services(roster->session)->store,
                   SQL("SELECT number, json FROM commands WHERE session = ? ORDER BY number",
                       SQL_INT(session_record(roster->session)->key)));

    while (rows_next(&rows)) {
        AUTO_JSON json_t *json = json_parse_object(rows_bytes(&rows, 1), err);

        inherit(roster, (uint32_t)rows_int(&rows, 0), json);
    }
    return rows_check(&rows, err);
}

void roster_confirm(struct roster *roster, const struct frame *report)
{
    uint32_t number = report->header.target;
    struct command *command;

    courier_assume_jail(roster->courier);
    roster->last_number = MAX(roster->last_number, number);
    TAILQ_FOREACH (command, &roster->commands, entry) {
        if (command->state.number == number && command_is_running(command)) {
            command->is_unconfirmed = false;
            command->state.pid = report->header.argument;
            return;
        }
    }
    courier_send(roster->courier, REQUEST_SIGNAL_COMMAND, number, SIGKILL, NULL);
}

void roster_settle(struct roster *roster)
{
    struct command *command;

    TAILQ_FOREACH (command, &roster->commands, entry) {
        if (command->is_unconfirmed && command_is_running(command))
            command_fail(command, "the gateway ended before it could start");
    }
}

bool roster_write_off(struct store *store, int64_t session_key, struct error *err)
{
    return store_write(store, SQL("DELETE FROM commands WHERE session = ?", SQL_INT(session_key)),
                       err);
}
