/* A WebSocket that carries a terminal's bytes both ways, and nothing else, so that a terminal
 * emulator can be joined to it as it is. */

#include "gateway/fronts/v1/command_clients.h"
#include "gateway/http/websocket.h"
#include "protocol/base/alloc.h"
#include "sessions/session/public.h"

enum {
    CLOSE_NORMAL = 1000,
    CLOSE_TRY_LATER = 1013,
};

struct terminal {
    struct follower *follower;
    struct websocket *socket;
    struct buffer typed; /* one message at most */
};

static void terminal_free(void *context)
{
    struct terminal *terminal = context;

    follower_free(terminal->follower);
    buffer_clear(&terminal->typed);
    free(terminal);
}

static void send_piece(struct piece *piece, const struct transcript_cursor *cursor, void *context)
{
    const struct terminal *terminal = context;

    if (piece->skipped > 0)
        transcript_mark_gap(&piece->bytes, piece->skipped, "\r\n");

    struct bytes bytes = buffer_bytes(&piece->bytes);
    websocket_send(terminal->socket, true, &bytes, 1, free, buffer_take(&piece->bytes));
}

static void hang_up(const struct follower_end *end, void *context)
{
    struct terminal *terminal = context;

    websocket_close(terminal->socket, CLOSE_NORMAL,
                    command_status_name(command_state(end->command)->status));
    terminal_free(terminal);
}

static bool pass_typed(struct command *command, void *context)
{
    struct terminal *terminal = context;
    struct error err;

    if (!command_is_running(command))
        buffer_clear(&terminal->typed);
    if (!command_offer(command, &terminal->typed, NULL, &err)) {
        websocket_close(terminal->socket, CLOSE_TRY_LATER, err.message);
        terminal_free(terminal);
        return false;
    }
    if (terminal->typed.len > 0)
        websocket_pause(terminal->socket);
    else
        websocket_resume(terminal->socket);
    return true;
}

static bool has_room(void *context)
{
    const struct terminal *terminal = context;

    return websocket_is_writable(terminal->socket);
}

static void resume(void *context)
{
    const struct terminal *terminal = context;

    follower_resume(terminal->follower);
}

static void on_message(struct bytes message, bool binary, void *context)
{
    struct terminal *terminal = context;

    buffer_append(&terminal->typed, message);
    pass_typed(follower_command(terminal->follower), terminal);
}

void v1_command_attach(const struct call *call, struct command *command)
{
    static const struct websocket_handlers client = {on_message, resume, terminal_free};
    static const struct follower_handlers handlers = {
        hang_up, has_room, .on_piece = send_piece, .reading = READ_BYTES, .on_change = pass_typed};
    const struct v1 *v1 = call->front;
    struct terminal *terminal = alloc_zeroed(sizeof(*terminal));
    struct websocket_options options = {.max_message_bytes = COMMAND_MAX_WRITE_BYTES,
                                        .ping_interval_ms = v1->keepalive_ms,
                                        .handlers = &client,
                                        .context = terminal};

    terminal->socket = websocket_accept(call->request, &options);
    if (terminal->socket)
        terminal->follower =
            follow_command(v1->loop, command, (struct transcript_cursor){0}, &handlers, terminal);
    else
        terminal_free(terminal);
}
