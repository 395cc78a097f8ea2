/* A client that follows a command's output. */

#include <stdlib.h>

#include "gateway/fronts/e2b/processes.h"
#include "gateway/fronts/e2b/rpc.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/json_field.h"
#include "protocol/base/members.h"
#include "sessions/session/follower.h"
#include "sessions/session/ops.h"

struct listener {
    struct follower *follower;
    struct e2b *e2b;
    struct uuid sandbox;
    struct http_request *request; /* until the pid is known, which must be said first */
    struct rpc_stream *stream;    /* from then on */
    bool on_terminal;
};

static void listener_free(void *context)
{
    struct listener *listener = context;

    follower_free(listener->follower);
    free(listener);
}

static void fail(struct listener *listener, const char *reason, const char *message)
{
    if (listener->stream)
        rpc_stream_end(listener->stream, reason, message);
    else
        http_respond_problem(listener->request, 400, reason, "%s", message);
    listener_free(listener);
}

static void send_event(struct listener *listener, const char *kind, json_t *event)
{
    AUTO_JSON json_t *message = json_pack("{s{so}}", "event", kind, event);
    AUTO_FREE char *text = json_to_text(message);

    rpc_stream_send(listener->stream, bytes_of(text));
}

static void send_piece(struct piece *piece, const struct cursor *cursor, void *context)
{
    const struct listener *listener = context;
    bool on_terminal = listener->on_terminal;
    const char *stream = piece->stream == COMMAND_STDOUT ? "stdout" : "stderr";
    AUTO_BUFFER struct buffer notice = {0};
    AUTO_BUFFER struct buffer message = {0};

    if (!listener->stream)
        return;
    if (piece->skipped > 0)
        transcript_mark_gap(&notice, piece->skipped, on_terminal ? "\r\n" : "\n");
    buffer_add(&message, "{");
    members_begin(&message, "event", "{");
    members_begin(&message, "data", "{");
    members_begin(&message, on_terminal ? "pty" : stream, "\"");
    base64_encode(buffer_bytes(piece->skipped > 0 ? &notice : &piece->bytes), &message);
    buffer_add(&message, "\"}}}");
    rpc_stream_send(listener->stream, buffer_bytes(&message));
}

/* In the words of Go, which E2B's own server is written in, unless there is more to say. */
static json_t *end_event(const struct command_state *state)
{
    bool has_exited = state->status == COMMAND_EXITED;
    AUTO_FREE char *status =
        has_exited ? alloc_format("exit status %d", state->exit_code)
                   : alloc_format("signal: %s", sigdescr_np(state->signal) ?: "unknown");
    bool has_failed = !has_exited || state->exit_code != 0;

    return json_pack("{si sb ss so*}", "exitCode", has_exited ? state->exit_code : -1, "exited",
                     has_exited, "status", status, "error",
                     has_failed ? json_lossy_string(state->error ?: status) : NULL);
}

static void send_end(const struct follower_end *end, void *context)
{
    struct listener *listener = context;
    const struct command_state *state = command_state(end->command);

    if (!ops_running(listener->e2b->manager, listener->sandbox.text)) {
        fail(listener, "not_running", "the sandbox has ended");
    } else if (!listener->stream || state->status == COMMAND_FAILED) {
        fail(listener, "invalid_request", state->error ?: "the process ended before it began");
    } else if (state->status == COMMAND_TIMEOUT) {
        fail(listener, "deadline_exceeded", state->error);
    } else {
        send_event(listener, "end", end_event(state));
        rpc_stream_end(listener->stream, NULL, NULL);
        listener_free(listener);
    }
}

/* Output waits for the pid, but a command that never had one must still end. */
static bool has_room(void *context)
{
    const struct listener *listener = context;

    return listener->stream ? rpc_stream_is_writable(listener->stream)
                            : !command_is_running(follower_command(listener->follower));
}

static void resume(void *context)
{
    const struct listener *listener = context;

    follower_resume(listener->follower);
}

static bool send_start(struct command *command, void *context)
{
    static const struct http_stream_handlers client = {resume, listener_free};
    struct listener *listener = context;
    json_int_t pid = command_state(command)->pid;

    if (!listener->stream && pid != 0) {
        listener->stream =
            rpc_stream_open(listener->e2b, TAKE(listener->request),
                            JSON_TEXT({"event":{"keepalive":{}}}), &client, listener);
        send_event(listener, "start", json_pack("{sI}", "pid", pid));
    }
    return true;
}

void process_stream_output(const struct call *call, struct command *command, struct cursor cursor)
{
    static const struct follower_handlers handlers = {
        send_end, has_room, .on_piece = send_piece, .reading = READ_BYTES, .on_change = send_start};
    const struct lease *lease = call->subject;
    struct listener *listener = alloc_zeroed(sizeof(*listener));

    *listener = (struct listener){
        .follower = follow_command(lease->e2b->loop, command, cursor, &handlers, listener),
        .e2b = lease->e2b,
        .sandbox = lease->id,
        .request = call->request,
        .on_terminal = command_state(command)->on_terminal,
    };
    http_request_on_cancel(call->request, listener_free, listener);
}
