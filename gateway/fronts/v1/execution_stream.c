/* An execution as server-sent events. A client that comes back sees what one that kept up saw. */

#include <stdlib.h>

#include "gateway/fronts/common/event_stream.h"
#include "gateway/fronts/common/execution_json.h"
#include "gateway/fronts/v1/calls.h"
#include "gateway/fronts/v1/execution_reply.h"
#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/members.h"
#include "sessions/executions/public.h"
#include "sessions/session/public.h"

struct subscriber {
    struct execution_reply reply;
    int64_t key;
    struct follower *follower;
    struct event_stream *stream;
    struct execution_json *result; /* once the "done" event has begun */
    char *calls_url;               /* if it takes calls */
};

static void end(struct subscriber *subscriber, bool is_complete)
{
    follower_free(subscriber->follower);
    execution_json_free(subscriber->result);
    if (subscriber->reply.on_end)
        subscriber->reply.on_end(is_complete, subscriber->reply.context);
    free(subscriber->calls_url);
    free(subscriber);
}

static void fail(struct subscriber *subscriber, const struct error *err)
{
    AUTO_FREE char *text = http_problem_text(http_error_reason(err), err->message);

    event_stream_send(subscriber->stream, "problem", 0, bytes_of(text));
    event_stream_end(subscriber->stream);
    end(subscriber, true);
}

static void send_result(const struct follower_end *how, void *context)
{
    struct subscriber *subscriber = context;
    const struct v1 *v1 = subscriber->reply.v1;
    struct execution_view view = {subscriber->reply.inline_bytes, v1->sessions_url};
    bool has_begun = subscriber->result != NULL;
    AUTO_BUFFER struct buffer json = {0};
    bool is_done = false;
    struct error err;

    if (how->err) {
        fail(subscriber, how->err);
        return;
    }
    if (!has_begun)
        subscriber->result = execution_json_new(v1->store, subscriber->key, &view);
    if (execution_json_next(subscriber->result, &json, &is_done, &err)) {
        event_stream_send_piece(subscriber->stream, "done", buffer_bytes(&json), is_done);
        if (is_done) {
            event_stream_end(subscriber->stream);
            end(subscriber, true);
        }
    } else if (has_begun) {
        event_stream_abort(subscriber->stream);
        end(subscriber, true);
    } else {
        fail(subscriber, &err);
    }
}

static void send_output(const struct output_event *event, void *context)
{
    const struct subscriber *subscriber = context;
    AUTO_BUFFER struct buffer json = {0};
    const char *name = execution_json_event(event, &json);

    event_stream_send(subscriber->stream, name, event->number, buffer_bytes(&json));
}

static void send_call(const struct host_call *call, void *context)
{
    const struct subscriber *subscriber = context;
    AUTO_BUFFER struct buffer json = {0};

    v1_calls_write(call, subscriber->calls_url, &json);
    event_stream_send(subscriber->stream, "call", 0, buffer_bytes(&json));
}

static bool has_room(void *context)
{
    const struct subscriber *subscriber = context;

    return event_stream_is_writable(subscriber->stream);
}

static void resume(void *context)
{
    const struct subscriber *subscriber = context;

    follower_resume(subscriber->follower);
}

static void on_close(void *context)
{
    end(context, false);
}

static void send_accepted(struct subscriber *subscriber)
{
    struct execution_summary summary;
    struct error err;

    if (!history_summarize(subscriber->reply.v1->store, subscriber->key, &summary, &err))
        return;

    AUTO_BUFFER struct buffer json = {0};
    MEMBERS_WRITE(&json, MEMBER_TEXT("id", summary.id.text),
                  MEMBER_TEXT("status", execution_status_name(summary.status)));
    event_stream_send(subscriber->stream, "accepted", 0, buffer_bytes(&json));
}

/* `stream` is NULL to open one. */
static void subscribe(const struct execution_reply *reply, int64_t after,
                      struct event_stream *stream)
{
    static const struct http_stream_handlers client = {resume, on_close};
    static const struct follower_handlers handlers = {send_result, has_room,
                                                      .on_output = send_output};
    static const struct follower_handlers callers_handlers = {
        send_result, has_room, .on_output = send_output, .on_call = send_call};
    const struct v1 *v1 = reply->v1;
    struct followed_executions what = {v1->store, reply->session, reply->keys, 1, .after = after};
    struct subscriber *subscriber = alloc_zeroed(sizeof(*subscriber));

    subscriber->reply = *reply;
    subscriber->key = reply->keys[0];
    if (reply->takes_calls)
        subscriber->calls_url = v1_calls_url(v1, reply->session, subscriber->key);
    if (stream)
        event_stream_set_handlers(stream, &client, subscriber);
    subscriber->stream =
        stream
            ?: event_stream_open(v1->loop, reply->request, v1->keepalive_ms, &client, subscriber);
    subscriber->follower = follow_executions(
        v1->loop, &what, subscriber->calls_url ? &callers_handlers : &handlers, subscriber);
    send_accepted(subscriber);
}

void execution_reply_stream(const struct execution_reply *reply, int64_t after)
{
    subscribe(reply, after, NULL);
}

void execution_reply_continue(const struct execution_reply *reply, struct event_stream *stream)
{
    subscribe(reply, 0, stream);
}
