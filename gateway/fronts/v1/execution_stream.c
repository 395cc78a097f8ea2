/* An execution as server-sent events. They are read from the store, so a client that is slow or
 * that comes back costs no memory, and sees what one that kept up saw. */

#include <stdlib.h>

#include "gateway/fronts/common/event_stream.h"
#include "gateway/fronts/common/execution_json.h"
#include "gateway/fronts/v1/execution_reply.h"
#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"
#include "sessions/executions/history.h"
#include "sessions/executions/runner.h"

/* What one turn of the loop sends, but at least one event. Each counts for more than its size. */
enum {
    STEP_BYTES = 256 * 1024,
    EVENT_BYTES = 4096
};

struct follower {
    struct execution_reply reply;
    int64_t key;
    int64_t after;
    struct event_stream *stream;
    struct watcher watcher;
    struct timer *turn;
    struct execution_json *result; /* once the "done" event has begun */
    size_t turn_bytes;
};

static void end(struct follower *follower, bool is_complete)
{
    watcher_remove(&follower->watcher);
    timer_free(follower->turn);
    execution_json_free(follower->result);
    if (follower->reply.on_end)
        follower->reply.on_end(is_complete, follower->reply.context);
    free(follower);
}

static void fail(struct follower *follower, const struct error *err)
{
    AUTO_FREE char *text = http_problem_text(http_error_reason(err), err->message);

    event_stream_send(follower->stream, "problem", 0, bytes_of(text));
    event_stream_end(follower->stream);
    end(follower, true);
}

static void carry_on(struct follower *follower)
{
    if (event_stream_is_writable(follower->stream))
        timer_start(follower->turn, 0);
}

static void send_result(struct follower *follower)
{
    const struct v1 *v1 = follower->reply.v1;
    struct execution_view view = {follower->reply.inline_bytes, v1->sessions_url};
    bool has_begun = follower->result != NULL;
    AUTO_BUFFER struct buffer json = {0};
    bool is_done = false;
    struct error err;

    if (!has_begun)
        follower->result = execution_json_new(v1->store, follower->key, &view);
    if (execution_json_next(follower->result, &json, &is_done, &err)) {
        event_stream_send_piece(follower->stream, "done", buffer_bytes(&json), is_done);
        if (!is_done) {
            carry_on(follower);
            return;
        }
        event_stream_end(follower->stream);
        end(follower, true);
    } else if (has_begun) {
        event_stream_abort(follower->stream);
        end(follower, true);
    } else {
        fail(follower, &err);
    }
}

static bool may_send_more(const struct follower *follower)
{
    return follower->turn_bytes < STEP_BYTES && event_stream_is_writable(follower->stream);
}

static bool send_output(const struct output_event *event, void *context)
{
    struct follower *follower = context;
    AUTO_BUFFER struct buffer json = {0};
    const char *name = execution_json_event(event, &json);

    event_stream_send(follower->stream, name, event->number, buffer_bytes(&json));
    follower->after = event->number;
    follower->turn_bytes += EVENT_BYTES + json.len;
    return may_send_more(follower);
}

static void pump(void *context)
{
    struct follower *follower = context;
    struct error err;

    follower->turn_bytes = 0;
    if (!may_send_more(follower))
        return;
    if (!follower->result && !history_replay(follower->reply.v1->store, follower->key,
                                             follower->after, send_output, follower, &err))
        fail(follower, &err);
    else if (!may_send_more(follower))
        carry_on(follower);
    else if (!follower->watcher.is_watching)
        send_result(follower);
}

static void on_progress(bool finished, const struct error *err, void *context)
{
    if (err)
        fail(context, err);
    else
        pump(context);
}

static void on_close(void *context)
{
    end(context, false);
}

static void send_accepted(struct follower *follower)
{
    struct execution_summary summary;
    struct error err;

    if (!history_summarize(follower->reply.v1->store, follower->key, &summary, &err))
        return;

    AUTO_FREE char *json = alloc_format("{\"id\":\"%s\",\"status\":\"%s\"}", summary.id.text,
                                        execution_status_name(summary.status));
    event_stream_send(follower->stream, "accepted", 0, bytes_of(json));
}

void execution_reply_stream(const struct execution_reply *reply, int64_t after)
{
    static const struct http_stream_handlers handlers = {.on_writable = pump, .on_close = on_close};
    const struct v1 *v1 = reply->v1;
    struct follower *follower = alloc_zeroed(sizeof(*follower));

    follower->reply = *reply;
    follower->key = reply->keys[0];
    follower->after = after;
    follower->watcher = (struct watcher){.on_progress = on_progress, .context = follower};
    follower->turn = timer_new(v1->loop, pump, follower);
    follower->stream =
        event_stream_open(v1->loop, reply->request, v1->keepalive_ms, &handlers, follower);
    if (reply->session)
        runner_watch(session_runner(reply->session), follower->key, &follower->watcher);
    send_accepted(follower);
    pump(follower);
}
