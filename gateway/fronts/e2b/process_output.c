/* A client that follows a command's output. */

#include <stdlib.h>

#include "gateway/fronts/e2b/processes.h"
#include "gateway/fronts/e2b/rpc.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/json_field.h"
#include "protocol/base/members.h"
#include "sessions/session/public.h"

struct subscriber {
    struct follower *follower;
    struct e2b *e2b;
    struct uuid sandbox;
    struct http_request *request; /* until the pid is known, which must be said first */
    struct rpc_stream *stream;    /* from then on */
    bool on_terminal;
};

static void subscriber_free(void *context)
{
    struct subscriber *subscriber = context;

    follower_free(subscriber->follower);
    free(subscriber);
}

static void fail(struct subscriber *subscriber, const char *reason, const char *message)
{
    if (subscriber->stream)
        rpc_stream_end(subscriber->stream, reason, message);
    else
        http_respond_problem(subscriber->request, 400, reason, "%s", message);
    subscriber_free(subscriber);
}

static void send_event(struct subscriber *subscriber, const char *kind, json_t *event)
{
    AUTO_JSON json_t *message = json_pack("{s{so}}", "event", kind, event);
    AUTO_FREE char *text = json_to_text(message);

    rpc_stream_send(subscriber->stream, bytes_of(text));
}

static void send_piece(struct piece *piece, const struct transcript_cursor *cursor, void *context)
{
    const struct subscriber *subscriber = context;
    bool on_terminal = subscriber->on_terminal;
    const char *stream = piece->stream == COMMAND_STDOUT ? "stdout" : "stderr";
    AUTO_BUFFER struct buffer notice = {0};
    AUTO_BUFFER struct buffer message = {0};

    if (!subscriber->stream)
        return;
    if (piece->skipped > 0)
        transcript_mark_gap(&notice, piece->skipped, on_terminal ? "\r\n" : "\n");
    buffer_add(&message, "{");
    members_begin(&message, "event", "{");
    members_begin(&message, "data", "{");
    members_begin(&message, on_terminal ? "pty" : stream, "\"");
    base64_encode(buffer_bytes(piece->skipped > 0 ? &notice : &piece->bytes), &message);
    buffer_add(&message, "\"}}}");
    rpc_stream_send(subscriber->stream, buffer_bytes(&message));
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
    struct subscriber *subscriber = context;
    const struct command_state *state = command_state(end->command);

    if (!ops_running(subscriber->e2b->manager, subscriber->sandbox.text)) {
        fail(subscriber, "not_running", "the sandbox has ended");
    } else if (!subscriber->stream || state->status == COMMAND_FAILED) {
        fail(subscriber, "invalid_request", state->error ?: "the process ended before it began");
    } else if (state->status == COMMAND_TIMEOUT) {
        fail(subscriber, "deadline_exceeded", state->error);
    } else {
        send_event(subscriber, "end", end_event(state));
        rpc_stream_end(subscriber->stream, NULL, NULL);
        subscriber_free(subscriber);
    }
}

/* Output waits for the pid, but a command that never had one must still end. */
static bool has_room(void *context)
{
    const struct subscriber *subscriber = context;

    return subscriber->stream ? rpc_stream_is_writable(subscriber->stream)
                              : !command_is_running(follower_command(subscriber->follower));
}

static void resume(void *context)
{
    const struct subscriber *subscriber = context;

    follower_resume(subscriber->follower);
}

static bool send_start(struct command *command, void *context)
{
    static const struct http_stream_handlers client = {resume, subscriber_free};
    struct subscriber *subscriber = context;
    json_int_t pid = command_state(command)->pid;

    if (!subscriber->stream && pid != 0) {
        subscriber->stream =
            rpc_stream_open(subscriber->e2b, TAKE(subscriber->request),
                            JSON_TEXT({"event":{"keepalive":{}}}), &client, subscriber);
        send_event(subscriber, "start", json_pack("{sI}", "pid", pid));
    }
    return true;
}

void process_stream_output(const struct call *call, struct command *command,
                           struct transcript_cursor cursor)
{
    static const struct follower_handlers handlers = {
        send_end, has_room, .on_piece = send_piece, .reading = READ_BYTES, .on_change = send_start};
    const struct lease *lease = call->subject;
    struct subscriber *subscriber = alloc_zeroed(sizeof(*subscriber));

    *subscriber = (struct subscriber){
        .follower = follow_command(lease->e2b->loop, command, cursor, &handlers, subscriber),
        .e2b = lease->e2b,
        .sandbox = lease->id,
        .request = call->request,
        .on_terminal = command_state(command)->on_terminal,
    };
    http_request_on_cancel(call->request, subscriber_free, subscriber);
}
