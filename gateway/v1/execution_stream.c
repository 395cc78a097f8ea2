/* An execution as server-sent events. They are read from the store, so a client that is slow or
 * that comes back costs no memory, and sees what one that kept up saw. */

#include <stdlib.h>

#include "gateway/api/event_stream.h"
#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "gateway/v1/execution_reply.h"
#include "protocol/base/alloc.h"
#include "sessions/executions/history.h"
#include "sessions/executions/runner.h"

struct follower {
    struct execution_reply reply;
    int64_t key;
    int64_t after;
    struct event_stream *stream;
    struct watcher watcher;
};

static void end(struct follower *follower, bool is_complete)
{
    watcher_remove(&follower->watcher);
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

static bool send_execution(struct follower *follower, const char *event, struct error *err)
{
    const struct v1 *v1 = follower->reply.v1;
    struct execution_view view = {follower->reply.inline_bytes, v1->sessions_url};
    AUTO_BUFFER struct buffer json = {0};

    if (!history_write(v1->store, follower->key, &view, &json, err))
        return false;
    event_stream_send(follower->stream, event, 0, buffer_bytes(&json));
    return true;
}

static bool send_output(const struct output_event *event, void *context)
{
    struct follower *follower = context;
    AUTO_BUFFER struct buffer json = {0};
    const char *name = history_write_event(event, &json);

    event_stream_send(follower->stream, name, event->number, buffer_bytes(&json));
    follower->after = event->number;
    return event_stream_is_writable(follower->stream);
}

static void pump(void *context)
{
    struct follower *follower = context;
    struct error err;

    if (!event_stream_is_writable(follower->stream))
        return;
    if (!history_replay(follower->reply.v1->store, follower->key, follower->after, send_output,
                        follower, &err)) {
        fail(follower, &err);
        return;
    }
    if (follower->watcher.is_watching || !event_stream_is_writable(follower->stream))
        return;
    if (send_execution(follower, "done", &err)) {
        event_stream_end(follower->stream);
        end(follower, true);
    } else {
        fail(follower, &err);
    }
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
    follower->stream =
        event_stream_open(v1->loop, reply->request, v1->keepalive_ms, &handlers, follower);
    if (reply->session)
        runner_watch(session_runner(reply->session), follower->key, &follower->watcher);
    send_accepted(follower);
    pump(follower);
}
