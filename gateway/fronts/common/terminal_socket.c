#include "gateway/fronts/common/terminal_socket.h"

#include "gateway/http/websocket.h"
#include "protocol/base/alloc.h"
#include "sessions/session/public.h"

enum {
    CLOSE_NORMAL = 1000,
    CLOSE_TRY_LATER = 1013,
};

struct terminal {
    const struct terminal_protocol *protocol;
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
    struct buffer *message = &piece->bytes;
    struct buffer wrapped = {0};

    if (piece->skipped > 0)
        transcript_mark_gap(message, piece->skipped, "\r\n");
    if (terminal->protocol->wrap) {
        terminal->protocol->wrap(buffer_bytes(message), &wrapped);
        buffer_clear(message);
        message = &wrapped;
    }

    struct bytes bytes = buffer_bytes(message);
    websocket_send(terminal->socket, !terminal->protocol->wrap, &bytes, 1, free,
                   buffer_take(message));
}

/* `text` is static, and may be NULL. */
static void say(const struct terminal *terminal, const char *text)
{
    if (text)
        websocket_send(terminal->socket, false, (struct bytes[]){bytes_of(text)}, 1, NULL, NULL);
}

static void hang_up(const struct follower_end *end, void *context)
{
    struct terminal *terminal = context;

    say(terminal, terminal->protocol->farewell);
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
    struct command *command = follower_command(terminal->follower);

    if (terminal->protocol->unwrap)
        terminal->protocol->unwrap(message, command, &terminal->typed);
    else
        buffer_append(&terminal->typed, message);
    pass_typed(command, terminal);
}

void terminal_socket_attach(struct event_base *loop, struct http_request *upgrade,
                            struct command *command, const struct terminal_protocol *protocol,
                            int64_t ping_interval_ms)
{
    static const struct websocket_handlers client = {on_message, resume, terminal_free};
    static const struct follower_handlers as_bytes = {
        hang_up, has_room, .on_piece = send_piece, .reading = READ_BYTES, .on_change = pass_typed};
    static const struct follower_handlers as_text = {hang_up, has_room, .on_piece = send_piece,
                                                     .reading = READ_TEXT, .on_change = pass_typed};
    struct terminal *terminal = alloc_zeroed(sizeof(*terminal));
    struct websocket_options options = {.max_message_bytes = COMMAND_MAX_WRITE_BYTES,
                                        .ping_interval_ms = ping_interval_ms,
                                        .handlers = &client,
                                        .context = terminal};

    terminal->protocol = protocol;
    terminal->socket = websocket_accept(upgrade, &options);
    if (!terminal->socket) {
        terminal_free(terminal);
        return;
    }
    say(terminal, protocol->greeting);
    terminal->follower = follow_command(loop, command, (struct transcript_cursor){0},
                                        protocol->wrap ? &as_text : &as_bytes, terminal);
}
