#include "sessions/commands/internal.h"

#include <signal.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/commands/memory.h"
#include "sessions/sandbox/public.h"
#include "sessions/store/public.h"

#define INPUT_WINDOW_BYTES (256 * KIB)
#define INPUT_FRAME_BYTES (64 * KIB)
#define END_OF_TRANSMISSION "\x04"

_Static_assert(INPUT_WINDOW_BYTES + COMMAND_MAX_WRITE_BYTES < CONTROL_MAX_INPUT_BYTES,
               "the shim must hold all the input that may be under way");

static void announce(struct command *command)
{
    if (!timer_is_running(command->news))
        timer_start(command->news, 0);
}

static void tell_watchers(void *context)
{
    struct command *command = context;
    bool was_forgotten = command->forgotten;

    for (struct command_watcher *watcher = TAILQ_FIRST(&command->watchers); watcher;
         watcher = command->next_to_tell) {
        command->next_to_tell = TAILQ_NEXT(watcher, entry);
        watcher->on_change(watcher->context);
    }
    if (was_forgotten) {
        command_free(command);
    } else if (!command_is_running(command) && TAILQ_EMPTY(&command->watchers)) {
        transcript_shrink(command->transcript, SIZE_MAX, 0);
        memory_count(command);
        command->used_ms = clock_now_ms();
        command_table_save_soon(command->table);
    }
}

struct command *command_new(struct command_table *table, struct command_state *state,
                            size_t output_bytes)
{
    struct command *command = alloc_zeroed(sizeof(*command));

    command->table = table;
    command->state = *state;
    *state = (struct command_state){0};
    table->last_number = command->state.number;
    command->stored = (struct stored_output){.session_key = table->session_key,
                                             .command_number = command->state.number};
    command->started_ms = clock_now_ms();
    command->transcript = transcript_new(output_bytes, COMMAND_WINDOW_BYTES);
    for (size_t i = 0; i < command->state.argv.count; i++)
        command->argv_bytes += sizeof(char *) + strlen(command->state.argv.items[i]);
    TAILQ_INIT(&command->watchers);
    command->news = timer_new(table->loop, tell_watchers, command);
    TAILQ_INSERT_TAIL(&table->commands, command, entry);
    memory_count(command);
    return command;
}

void command_dismiss_watchers(struct command *command)
{
    struct command_watcher *watcher;

    while ((watcher = TAILQ_FIRST(&command->watchers))) {
        command_unwatch(watcher);
        watcher->on_gone(command, watcher->context);
    }
}

void command_free(struct command *command)
{
    command->forgotten = true;
    command_dismiss_watchers(command);
    memory_discount(command);
    TAILQ_REMOVE(&command->table->commands, command, entry);
    timer_free(command->news);
    transcript_free(command->transcript);
    string_list_clear(&command->state.argv);
    free(command->state.error);
    free(command->idempotency_key);
    free(command);
}

static void send_request(struct command *command, enum control_request type, uint32_t argument,
                         struct blob *body)
{
    send_queue_send(command->table->send_queue, type, command->state.number, argument, body);
}

static void finish(struct command *command, enum command_status status, const char *error)
{
    command->state.status = status;
    command->state.error = alloc_string(error);
    command->ended_ms = clock_now_ms();
    transcript_end(command->transcript);
    command->has_changed = true;
    command_table_save(command->table);
    command_table_note_use(command->table);
    audit_record(
        audit_on(command->table->part->record, NULL), "command_end",
        json_pack("{ss ss so*}", "command", command->state.id.text, "status",
                  command_status_name(status), "exit_code",
                  status == COMMAND_EXITED ? json_integer(command->state.exit_code) : NULL));
    announce(command);
}

void command_kill(struct command *command, const char *error)
{
    send_request(command, REQUEST_SIGNAL_COMMAND, SIGKILL, NULL);
    command->state.signal = SIGKILL;
    finish(command, COMMAND_KILLED, error);
}

void command_fail(struct command *command, const char *error)
{
    finish(command, COMMAND_FAILED, error);
}

/* Leaves `death` without a reason unless there is more to say than a code or a signal. */
static void explain(struct command *command, const json_t *outcome, struct death *death)
{
    struct death plain;

    if (json_is_true(json_object_get(outcome, "timed_out"))) {
        death_set(death, "timeout", "it reached its time limit of %g s (timeout_s)",
                  command->state.timeout_s);
        return;
    }
    if (command->was_sent_kill || (command->state.signal == 0 && command->state.exit_code == 0))
        return;
    death_read(&plain, outcome, false);
    *death = plain;
    limiter_explain(sandbox_limiter(command->table->sandbox), outcome, false, death);
    if (strcmp(death->reason, plain.reason) == 0)
        death->reason = NULL;
}

static bool take_end(struct command *command, const struct frame *event, struct error *err)
{
    AUTO_JSON json_t *outcome = control_decode(event, err);
    struct death death = {0};
    const char *error = NULL;
    int64_t code = 0;
    int64_t signal = 0;

    if (!outcome || !json_field_string(outcome, "error", &error, err) ||
        !json_field_integer(outcome, "code", 0, UINT8_MAX, &code, err) ||
        !json_field_integer(outcome, "signal", 1, NSIG - 1, &signal, err))
        return false;
    if (error) {
        death_set(&death, "start", "%s", error);
        command_fail(command, death.text);
        return true;
    }
    command->state.exit_code = (int)code;
    command->state.signal = (int)signal;
    explain(command, outcome, &death);

    bool timed_out = death.reason && strcmp(death.reason, "timeout") == 0;
    enum command_status status = signal ? COMMAND_KILLED : COMMAND_EXITED;
    finish(command, timed_out ? COMMAND_TIMEOUT : status, death.reason ? death.text : NULL);
    return true;
}

bool command_take_event(struct command *command, const struct frame *event, struct error *err)
{
    uint32_t argument = event->header.argument;

    announce(command);
    switch (event->header.type) {
    case EVENT_COMMAND_STARTED:
        command->state.pid = argument;
        command->has_changed = true;
        return true;
    case EVENT_COMMAND_OUTPUT:
        if (argument >= COMMAND_STREAM_COUNT)
            return error_set(err, ERROR_INVALID, "a command has no stream %u", argument);
        /* An adopted shim repeats itself, and names what has ended with empty output. */
        if (command->is_unloaded &&
            event->header.client + event->body->len <= command->unloaded.end.offsets[argument])
            return true;
        if (!memory_load(command, err)) {
            log_warning(command->table->part->record->id.text,
                        "a command's late output is lost: %s", err->message);
            return true;
        }
        transcript_add_at(command->transcript, argument, event->header.client,
                          blob_bytes(event->body));
        command_table_note_use(command->table);
        memory_count(command);
        memory_enforce(command->table);
        return true;
    case EVENT_COMMAND_INPUT_TAKEN:
        command->input_under_way -= MIN(argument, command->input_under_way);
        return true;
    case EVENT_COMMAND_ENDED:
        return take_end(command, event, err);
    default:
        return true;
    }
}

static bool check_running(const struct command *command, struct error *err)
{
    return command_is_running(command) || error_set(err, ERROR_CONFLICT, "the command has ended");
}

static bool can_send(struct command *command, struct error *err)
{
    if (!check_running(command, err))
        return false;
    command_table_note_use(command->table);
    return send_queue_open(command->table->send_queue, err);
}

bool command_wants_input(const struct command *command)
{
    return command->input_under_way < INPUT_WINDOW_BYTES || !command_is_running(command);
}

void command_send_input(struct command *command, struct bytes bytes, bool close)
{
    for (size_t at = 0; at < bytes.len; at += INPUT_FRAME_BYTES) {
        struct bytes part = bytes_slice(bytes, at, MIN(bytes.len, at + INPUT_FRAME_BYTES));

        send_request(command, REQUEST_COMMAND_INPUT, 0, blob_copy(part));
    }
    command->input_under_way += bytes.len;
    if (close && command->state.on_terminal) {
        send_request(command, REQUEST_COMMAND_INPUT, 0, blob_copy(BYTES(END_OF_TRANSMISSION)));
        command->input_under_way++;
    } else if (close) {
        send_request(command, REQUEST_COMMAND_INPUT, 1, NULL);
        command->input_closed = command->has_changed = true;
        command_table_save_soon(command->table);
    }
}

bool command_check_input(const struct command *command, struct error *err)
{
    return check_running(command, err) &&
           (!command->input_closed ||
            error_set(err, ERROR_CONFLICT,
                      "the command's input is closed; \"open_stdin\" keeps it open at the start"));
}

bool command_write(struct command *command, struct bytes bytes, bool close, struct error *err)
{
    if (!command_check_input(command, err) || !can_send(command, err))
        return false;
    if (bytes.len > COMMAND_MAX_WRITE_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "one write is at most %d bytes",
                         COMMAND_MAX_WRITE_BYTES);
    if (!command_wants_input(command))
        return error_set(err, ERROR_UNAVAILABLE, "the command has yet to read its earlier input");
    command_send_input(command, bytes, close);
    return true;
}

bool command_offer(struct command *command, struct buffer *pending, bool *closes, struct error *err)
{
    size_t len = MIN(pending->len, COMMAND_MAX_WRITE_BYTES);

    if (len > 0 && command_wants_input(command)) {
        if (!command_write(command, (struct bytes){pending->data, len}, false, err))
            return false;
        buffer_drop(pending, len);
    }
    if (!closes || !*closes || pending->len > 0 || !command_wants_input(command))
        return true;
    *closes = false;
    return !command_is_running(command) || command_write(command, BYTES(""), true, err);
}

bool command_signal(struct command *command, int signal, struct error *err)
{
    if (signal < 1 || signal >= NSIG)
        return error_set(err, ERROR_INVALID, "there is no signal %d", signal);
    if (!can_send(command, err))
        return false;
    command->was_sent_kill |= signal == SIGKILL;
    send_request(command, REQUEST_SIGNAL_COMMAND, (uint32_t)signal, NULL);
    return true;
}

bool command_resize(struct command *command, struct window window, struct error *err)
{
    if (!command->state.on_terminal)
        return error_set(err, ERROR_CONFLICT, "the command has no terminal");
    if (!can_send(command, err))
        return false;
    send_request(command, REQUEST_RESIZE_COMMAND, (uint32_t)window.rows << 16 | window.columns,
                 NULL);
    return true;
}

void command_forget(struct command *command)
{
    if (command_is_running(command))
        command_kill(command, "a client deleted it");
    command->forgotten = true;
    command_table_delete_later(command->table, command->state.number);
    command_table_save(command->table);
    memory_count(command);
    announce(command);
}

void command_watch(struct command *command, struct command_watcher *watcher)
{
    /* It reads what background children have written so far, and does not wait for more. */
    if (!command_is_running(command))
        transcript_end(command->transcript);
    watcher->command = command;
    TAILQ_INSERT_TAIL(&command->watchers, watcher, entry);
    announce(command);
}

void command_unwatch(struct command_watcher *watcher)
{
    struct command *command = TAKE(watcher->command);

    if (!command)
        return;
    if (command->next_to_tell == watcher)
        command->next_to_tell = TAILQ_NEXT(watcher, entry);
    TAILQ_REMOVE(&command->watchers, watcher, entry);
    if (!command->forgotten && command->table->part)
        command_table_note_use(command->table);
    announce(command);
}

const char *command_status_name(enum command_status status)
{
    static const char *const names[] = {"running", "exited", "killed", "timeout", "failed"};

    return names[status];
}

const struct command_state *command_state(const struct command *command)
{
    return &command->state;
}

const struct transcript *command_transcript(const struct command *command)
{
    return command->transcript;
}

bool command_is_truncated(const struct command *command)
{
    return command->is_unloaded ? command->unloaded.is_truncated
                                : transcript_is_truncated(command->transcript);
}

bool command_is_running(const struct command *command)
{
    return command->state.status == COMMAND_RUNNING;
}

int64_t command_duration_ms(const struct command *command)
{
    return (command_is_running(command) ? clock_now_ms() : command->ended_ms) - command->started_ms;
}
