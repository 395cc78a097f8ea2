/* Clients that wait for a command's result, or follow its output as events. */

#include <inttypes.h>
#include <math.h>

#include "gateway/fronts/common/event_stream.h"
#include "gateway/fronts/common/slow_reply.h"
#include "gateway/fronts/v1/command_clients.h"
#include "gateway/fronts/v1/command_model.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/timer.h"

#define BATCH_BYTES (256 * KIB)

struct waiter {
    struct command_watcher watcher;
    struct slow_reply *reply;
    struct timer *patience;
    struct command_writer writer;
};

static void waiter_free(void *context)
{
    struct waiter *waiter = context;

    command_unwatch(&waiter->watcher);
    timer_free(waiter->patience);
    free(waiter);
}

static void send_result(void *context);

/* Returns whether to send another now. If not, the waiter may have been freed. */
static bool send_batch(struct waiter *waiter, const struct command *command, bool hurry)
{
    AUTO_BUFFER struct buffer batch = {0};

    while (v1_command_write(&waiter->writer, command, &batch)) {
        if (batch.len >= BATCH_BYTES) {
            struct http_stream *body = slow_reply_begin(waiter->reply, send_result);

            http_stream_write(body, buffer_bytes(&batch));
            return hurry || http_stream_is_writable(body);
        }
    }
    slow_reply_finish(waiter->reply, 200, buffer_bytes(&batch));
    waiter_free(waiter);
    return false;
}

static void send_result(void *context)
{
    struct waiter *waiter = context;

    timer_stop(waiter->patience);
    while (send_batch(waiter, waiter->watcher.command, false))
        continue;
}

static void send_rest_at_once(const struct command *command, void *waiter)
{
    while (send_batch(waiter, command, true))
        continue;
}

static void send_if_ended(void *context)
{
    struct waiter *waiter = context;

    if (!waiter->writer.has_begun && !command_is_running(waiter->watcher.command))
        send_result(waiter);
}

void v1_command_await(const struct call *call, struct command *command, double wait_s)
{
    const struct v1 *v1 = call->front;
    struct waiter *waiter = alloc_zeroed(sizeof(*waiter));

    waiter->watcher = (struct command_watcher){
        .on_change = send_if_ended, .on_gone = send_rest_at_once, .context = waiter};
    waiter->reply = slow_reply_new(v1->loop, call->request, v1->keepalive_ms, waiter_free, waiter);
    waiter->patience = timer_new(v1->loop, send_result, waiter);
    if (isfinite(wait_s))
        timer_start(waiter->patience, (int64_t)ceil(wait_s * 1000));
    command_watch(command, &waiter->watcher);
}

struct listener {
    struct command_watcher watcher;
    struct event_stream *events;
    struct cursor cursor;
};

static void listener_free(void *context)
{
    struct listener *listener = context;

    command_unwatch(&listener->watcher);
    free(listener);
}

static void send_piece(struct listener *listener, const struct piece *piece)
{
    const char *stream = piece->stream == COMMAND_STDOUT ? "stdout" : "stderr";
    const uint64_t *offsets = listener->cursor.offsets;
    AUTO_FREE char *id = alloc_format("%" PRIu64 "-%" PRIu64, offsets[0], offsets[1]);
    AUTO_BUFFER struct buffer data = {0};

    if (piece->skipped > 0) {
        buffer_format(&data, "{\"stream\":\"%s\",\"bytes\":%" PRIu64, stream, piece->skipped);
    } else {
        buffer_add(&data, "{\"text\":");
        json_raw_add_string(&data, buffer_bytes(&piece->bytes));
    }
    buffer_add(&data, "}");
    event_stream_send_at(listener->events, piece->skipped > 0 ? "gap" : stream, id,
                         buffer_bytes(&data));
}

static void send_summary(struct listener *listener, const char *event,
                         const struct command *command)
{
    AUTO_BUFFER struct buffer summary = {0};

    v1_command_summary(&summary, command);
    event_stream_send(listener->events, event, 0, buffer_bytes(&summary));
}

/* Also ends the stream of a client that was behind when the command was forgotten. */
static void send_done(const struct command *command, void *context)
{
    struct listener *listener = context;
    struct piece gap = {0};

    while (transcript_skip(command_transcript(command), &listener->cursor, &gap))
        send_piece(listener, &gap);
    send_summary(listener, "done", command);
    event_stream_end(listener->events);
    listener_free(listener);
}

static void send_news(void *context)
{
    struct listener *listener = context;
    const struct command *command = listener->watcher.command;
    struct piece piece = {0};
    bool has_more = true;

    while (has_more && event_stream_is_writable(listener->events)) {
        has_more =
            transcript_read(command_transcript(command), &listener->cursor, READ_TEXT, &piece);
        if (has_more)
            send_piece(listener, &piece);
    }
    buffer_clear(&piece.bytes);
    if (!has_more && !command_is_running(command))
        send_done(command, listener);
}

void v1_command_stream(const struct call *call, struct command *command, struct cursor cursor)
{
    static const struct http_stream_handlers handlers = {send_news, listener_free};
    const struct v1 *v1 = call->front;
    struct listener *listener = alloc_zeroed(sizeof(*listener));

    listener->watcher =
        (struct command_watcher){.on_change = send_news, .on_gone = send_done, .context = listener};
    listener->cursor = cursor;
    listener->events =
        event_stream_open(v1->loop, call->request, v1->keepalive_ms, &handlers, listener);
    send_summary(listener, "accepted", command);
    command_watch(command, &listener->watcher);
}
