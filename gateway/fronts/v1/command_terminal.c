/* A WebSocket that carries a terminal's bytes both ways, and nothing else, so that a terminal
 * emulator can be joined to it as it is. */

#include "gateway/fronts/v1/command_clients.h"
#include "gateway/http/websocket.h"
#include "protocol/base/alloc.h"

enum {
    CLOSE_NORMAL = 1000,
    CLOSE_TRY_LATER = 1013,
};

struct terminal {
    struct command_watcher watcher;
    struct websocket *socket;
    struct cursor cursor;
    struct buffer typed; /* one message at most */
};

static void terminal_free(void *context)
{
    struct terminal *terminal = context;

    command_unwatch(&terminal->watcher);
    buffer_clear(&terminal->typed);
    free(terminal);
}

static void send_piece(struct terminal *terminal, struct piece *piece)
{
    if (piece->skipped > 0)
        transcript_mark_gap(&piece->bytes, piece->skipped, "\r\n");

    struct bytes bytes = buffer_bytes(&piece->bytes);
    websocket_send(terminal->socket, true, &bytes, 1, free, buffer_take(&piece->bytes));
}

static void hang_up(const struct command *command, void *context)
{
    struct terminal *terminal = context;
    struct piece gap = {0};

    while (transcript_skip(command_transcript(command), &terminal->cursor, &gap))
        send_piece(terminal, &gap);
    websocket_close(terminal->socket, CLOSE_NORMAL,
                    command_status_name(command_state(command)->status));
    terminal_free(terminal);
}

static bool pass_typed(struct terminal *terminal, struct error *err)
{
    struct command *command = terminal->watcher.command;

    if (!command_is_running(command))
        buffer_clear(&terminal->typed);
    if (!command_offer(command, &terminal->typed, err))
        return false;
    if (terminal->typed.len > 0)
        websocket_pause(terminal->socket);
    else
        websocket_resume(terminal->socket);
    return true;
}

static void advance(void *context)
{
    struct terminal *terminal = context;
    const struct command *command = terminal->watcher.command;
    struct piece piece = {0};
    struct error err;

    if (!pass_typed(terminal, &err)) {
        websocket_close(terminal->socket, CLOSE_TRY_LATER, err.message);
        terminal_free(terminal);
        return;
    }
    while (websocket_is_writable(terminal->socket)) {
        if (!transcript_read(command_transcript(command), &terminal->cursor, READ_BYTES, &piece)) {
            if (!command_is_running(command))
                hang_up(command, terminal);
            return;
        }
        send_piece(terminal, &piece);
    }
}

static void on_message(struct bytes message, bool binary, void *context)
{
    struct terminal *terminal = context;

    buffer_append(&terminal->typed, message);
    advance(terminal);
}

void v1_command_attach(const struct call *call, struct command *command)
{
    static const struct websocket_handlers handlers = {on_message, advance, terminal_free};
    const struct v1 *v1 = call->front;
    struct terminal *terminal = alloc_zeroed(sizeof(*terminal));
    struct websocket_options options = {.max_message_bytes = COMMAND_MAX_WRITE_BYTES,
                                        .ping_interval_ms = v1->keepalive_ms,
                                        .handlers = &handlers,
                                        .context = terminal};

    terminal->watcher =
        (struct command_watcher){.on_change = advance, .on_gone = hang_up, .context = terminal};
    terminal->socket = websocket_accept(call->request, &options);
    if (terminal->socket)
        command_watch(command, &terminal->watcher);
    else
        terminal_free(terminal);
}
