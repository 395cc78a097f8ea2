/* Clients that wait for a command's result, or follow its output as events. */

#include <inttypes.h>

#include "gateway/fronts/common/event_stream.h"
#include "gateway/fronts/common/slow_reply.h"
#include "gateway/fronts/v1/command_clients.h"
#include "gateway/fronts/v1/command_model.h"
#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "sessions/session/public.h"

#define BATCH_BYTES (256 * KIB)

struct waiter {
    struct follower *follower;
    struct slow_reply *reply;
    struct http_stream *body; /* once the result has taken more than a batch */
    struct command_writer writer;
};

static void waiter_free(void *context)
{
    struct waiter *waiter = context;

    follower_free(waiter->follower);
    free(waiter);
}

static bool waiter_has_room(void *context)
{
    const struct waiter *waiter = context;

    return !waiter->body || http_stream_is_writable(waiter->body);
}

static void waiter_resume(void *context)
{
    const struct waiter *waiter = context;

    follower_resume(waiter->follower);
}

static void send_result(const struct follower_end *end, void *context)
{
    struct waiter *waiter = context;
    AUTO_BUFFER struct buffer batch = {0};

    while (v1_command_write(&waiter->writer, end->command, &batch)) {
        if (batch.len < BATCH_BYTES)
            continue;
        waiter->body = slow_reply_begin(waiter->reply, waiter_resume);
        http_stream_write(waiter->body, buffer_bytes(&batch));
        buffer_clear(&batch);
        if (!end->is_gone && !waiter_has_room(waiter))
            return;
    }
    slow_reply_finish(waiter->reply, 200, buffer_bytes(&batch));
    waiter_free(waiter);
}

void v1_command_await(const struct call *call, struct command *command, double wait_s)
{
    static const struct follower_handlers handlers = {send_result, .has_room = waiter_has_room};
    const struct v1 *v1 = call->front;
    struct waiter *waiter = alloc_zeroed(sizeof(*waiter));

    waiter->reply = slow_reply_new(v1->loop, call->request, v1->keepalive_ms, waiter_free, waiter);
    waiter->follower =
        follow_command(v1->loop, command, (struct transcript_cursor){0}, &handlers, waiter);
    follower_limit_wait(waiter->follower, wait_s);
}

struct subscriber {
    struct follower *follower;
    struct event_stream *events;
    enum reading reading;
};

static void subscriber_free(void *context)
{
    struct subscriber *subscriber = context;

    follower_free(subscriber->follower);
    free(subscriber);
}

static bool subscriber_has_room(void *context)
{
    const struct subscriber *subscriber = context;

    return event_stream_is_writable(subscriber->events);
}

static void subscriber_resume(void *context)
{
    const struct subscriber *subscriber = context;

    follower_resume(subscriber->follower);
}

static void send_piece(struct piece *piece, const struct transcript_cursor *cursor, void *context)
{
    const struct subscriber *subscriber = context;
    const char *stream = piece->stream == COMMAND_STDOUT ? "stdout" : "stderr";
    AUTO_FREE char *id =
        alloc_format("%" PRIu64 "-%" PRIu64, cursor->offsets[0], cursor->offsets[1]);
    AUTO_BUFFER struct buffer data = {0};

    if (piece->skipped > 0) {
        MEMBERS_WRITE(&data, MEMBER_TEXT("stream", stream), MEMBER_INT("bytes", piece->skipped));
    } else if (subscriber->reading == READ_TEXT) {
        MEMBERS_WRITE(&data, MEMBER_STRING("text", buffer_bytes(&piece->bytes)));
    } else {
        AUTO_BUFFER struct buffer encoded = {0};

        base64_encode(buffer_bytes(&piece->bytes), &encoded);
        MEMBERS_WRITE(&data, MEMBER_STRING("base64", buffer_bytes(&encoded)));
    }
    event_stream_send_at(subscriber->events, piece->skipped > 0 ? "gap" : stream, id,
                         buffer_bytes(&data));
}

static void send_summary(struct subscriber *subscriber, const char *event,
                         const struct command *command)
{
    AUTO_BUFFER struct buffer summary = {0};

    v1_command_summary(&summary, command);
    event_stream_send(subscriber->events, event, 0, buffer_bytes(&summary));
}

static void send_done(const struct follower_end *end, void *context)
{
    struct subscriber *subscriber = context;

    send_summary(subscriber, "done", end->command);
    event_stream_end(subscriber->events);
    subscriber_free(subscriber);
}

void v1_command_stream(const struct call *call, struct command *command,
                       struct transcript_cursor cursor, enum reading reading)
{
    static const struct http_stream_handlers client = {subscriber_resume, subscriber_free};
    static const struct follower_handlers handlers[] = {
        [READ_BYTES] = {send_done, subscriber_has_room, .on_piece = send_piece,
                        .reading = READ_BYTES},
        [READ_TEXT] = {send_done, subscriber_has_room, .on_piece = send_piece,
                       .reading = READ_TEXT}};
    const struct v1 *v1 = call->front;
    struct subscriber *subscriber = alloc_zeroed(sizeof(*subscriber));

    subscriber->reading = reading;
    subscriber->events =
        event_stream_open(v1->loop, call->request, v1->keepalive_ms, &client, subscriber);
    send_summary(subscriber, "accepted", command);
    subscriber->follower =
        follow_command(v1->loop, command, cursor, &handlers[reading], subscriber);
}
