/* An execution as server-sent events. A client that comes back sees what one that kept up saw. */

#include <stdlib.h>

#include "gateway/fronts/common/event_stream.h"
#include "gateway/fronts/common/execution_json.h"
#include "gateway/fronts/v1/execution_reply.h"
#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/members.h"
#include "sessions/executions/history.h"
#include "sessions/session/follower.h"

struct listener {
    struct execution_reply reply;
    int64_t key;
    struct follower *follower;
    struct event_stream *stream;
    struct execution_json *result; /* once the "done" event has begun */
};

static void end(struct listener *listener, bool is_complete)
{
    follower_free(listener->follower);
    execution_json_free(listener->result);
    if (listener->reply.on_end)
        listener->reply.on_end(is_complete, listener->reply.context);
    free(listener);
}

static void fail(struct listener *listener, const struct error *err)
{
    AUTO_FREE char *text = http_problem_text(http_error_reason(err), err->message);

    event_stream_send(listener->stream, "problem", 0, bytes_of(text));
    event_stream_end(listener->stream);
    end(listener, true);
}

static void send_result(const struct follower_end *how, void *context)
{
    struct listener *listener = context;
    const struct v1 *v1 = listener->reply.v1;
    struct execution_view view = {listener->reply.inline_bytes, v1->sessions_url};
    bool has_begun = listener->result != NULL;
    AUTO_BUFFER struct buffer json = {0};
    bool is_done = false;
    struct error err;

    if (how->err) {
        fail(listener, how->err);
        return;
    }
    if (!has_begun)
        listener->result = execution_json_new(v1->store, listener->key, &view);
    if (execution_json_next(listener->result, &json, &is_done, &err)) {
        event_stream_send_piece(listener->stream, "done", buffer_bytes(&json), is_done);
        if (is_done) {
            event_stream_end(listener->stream);
            end(listener, true);
        }
    } else if (has_begun) {
        event_stream_abort(listener->stream);
        end(listener, true);
    } else {
        fail(listener, &err);
    }
}

static void send_output(const struct output_event *event, void *context)
{
    const struct listener *listener = context;
    AUTO_BUFFER struct buffer json = {0};
    const char *name = execution_json_event(event, &json);

    event_stream_send(listener->stream, name, event->number, buffer_bytes(&json));
}

static bool has_room(void *context)
{
    const struct listener *listener = context;

    return event_stream_is_writable(listener->stream);
}

static void resume(void *context)
{
    const struct listener *listener = context;

    follower_resume(listener->follower);
}

static void on_close(void *context)
{
    end(context, false);
}

static void send_accepted(struct listener *listener)
{
    struct execution_summary summary;
    struct error err;

    if (!history_summarize(listener->reply.v1->store, listener->key, &summary, &err))
        return;

    AUTO_BUFFER struct buffer json = {0};
    MEMBERS_WRITE(&json, MEMBER_TEXT("id", summary.id.text),
                  MEMBER_TEXT("status", execution_status_name(summary.status)));
    event_stream_send(listener->stream, "accepted", 0, buffer_bytes(&json));
}

void execution_reply_stream(const struct execution_reply *reply, int64_t after)
{
    static const struct http_stream_handlers client = {resume, on_close};
    static const struct follower_handlers handlers = {send_result, has_room,
                                                      .on_output = send_output};
    const struct v1 *v1 = reply->v1;
    struct followed_executions what = {v1->store, reply->session, reply->keys, 1, after};
    struct listener *listener = alloc_zeroed(sizeof(*listener));

    listener->reply = *reply;
    listener->key = reply->keys[0];
    listener->stream =
        event_stream_open(v1->loop, reply->request, v1->keepalive_ms, &client, listener);
    listener->follower = follow_executions(v1->loop, &what, &handlers, listener);
    send_accepted(listener);
}
