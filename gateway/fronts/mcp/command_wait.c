#include <signal.h>

#include "gateway/fronts/mcp/waiting.h"
#include "protocol/nbformat/terminal.h"

struct waiter {
    struct exchange *exchange;
    struct waiting waiting;
    struct command_watcher watcher;
    struct cursor described; /* how much output progress has covered */
};

/* Both streams together, as a terminal would get them. */
static void read_output(const struct command *command, struct cursor *cursor, struct buffer *out)
{
    struct piece piece = {0};

    while (transcript_read(command_transcript(command), cursor, READ_TEXT, &piece)) {
        if (piece.skipped > 0)
            transcript_mark_gap(out, piece.skipped, "\n");
        else
            buffer_append(out, buffer_bytes(&piece.bytes));
    }
    buffer_clear(&piece.bytes);
}

static void note_outcome(struct answer *answer, const struct command_state *state, bool is_silent)
{
    if (state->status == COMMAND_RUNNING)
        answer_note(answer, "Still running. " STILL_RUNNING, state->id.text);
    else if (state->error)
        answer_note(answer, "%s: %s", command_status_name(state->status), state->error);
    else if (state->status != COMMAND_EXITED)
        answer_note(answer, "Killed by signal %d", state->signal);
    else if (state->exit_code != 0 || is_silent)
        answer_note(answer, "Exit code %d", state->exit_code);
}

static void send_result(const struct command *command, void *context)
{
    const struct waiter *waiter = context;
    const struct command_state *state = command_state(command);
    struct answer *answer = &waiter->exchange->answer;
    AUTO_BUFFER struct buffer output = {0};
    AUTO_BUFFER struct buffer shown = {0};

    read_output(command, &(struct cursor){0}, &output);
    terminal_render(buffer_bytes(&output), &shown);
    answer_add_output(answer, buffer_bytes(&shown), state->id.text, waiter->waiting.offset);
    note_outcome(answer, state, shown.len == 0);
    answer->is_error = state->status > COMMAND_EXITED || state->exit_code != 0;
    buffer_format(&answer->structured, "{\"id\":\"%s\",\"session\":\"%s\",\"status\":\"%s\"",
                  state->id.text, answer->session.text, command_status_name(state->status));
    if (state->status == COMMAND_EXITED)
        buffer_format(&answer->structured, ",\"exit_code\":%d", state->exit_code);
    answer_send(waiter->exchange);
}

static void send_now(void *context)
{
    struct waiter *waiter = context;

    send_result(waiter->watcher.command, waiter);
}

static void send_if_ended(void *context)
{
    struct waiter *waiter = context;

    if (!command_is_running(waiter->watcher.command))
        send_now(waiter);
}

static void describe(void *context, struct buffer *news)
{
    struct waiter *waiter = context;
    AUTO_BUFFER struct buffer output = {0};

    read_output(waiter->watcher.command, &waiter->described, &output);
    answer_last_line(buffer_bytes(&output), news);
}

static void cancel(void *context)
{
    struct waiter *waiter = context;

    if (waiter->waiting.is_own)
        command_signal(waiter->watcher.command, SIGKILL, &(struct error){0});
}

static void stop_following(void *context)
{
    struct waiter *waiter = context;

    command_unwatch(&waiter->watcher);
}

void waiting_for_command(struct exchange *exchange, struct command *command,
                         const struct waiting *waiting)
{
    static const struct work_class class = {describe, send_now, cancel, stop_following};
    struct waiter *waiter = exchange_begin_work(exchange, &class, sizeof(*waiter));

    waiter->exchange = exchange;
    waiter->waiting = *waiting;
    waiter->watcher = (struct command_watcher){
        .on_change = send_if_ended, .on_gone = send_result, .context = waiter};
    command_watch(command, &waiter->watcher);
    exchange_limit_wait(exchange, waiting->wait_s);
}
