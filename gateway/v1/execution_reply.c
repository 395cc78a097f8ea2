#include "gateway/v1/execution_reply.h"

#include <stdlib.h>

#include "gateway/api/slow_reply.h"
#include "gateway/api/unsaved.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"
#include "sessions/executions/history.h"
#include "sessions/executions/runner.h"

#define MAX_LIST_BYTES (256 * MIB)

struct waiter {
    struct execution_reply reply;
    struct runner *runner; /* valid for as long as the watcher is watching */
    struct slow_reply *slow;
    struct watcher watcher;
    struct timer *patience;
    size_t finished;
    int64_t keys[];
};

static bool render(const struct execution_reply *reply, struct buffer *out, struct error *err)
{
    struct execution_view view = {reply->inline_bytes, reply->v1->sessions_url};

    buffer_add(out, reply->is_list ? "{\"executions\":[" : "");
    for (size_t i = 0; i < reply->count; i++) {
        if (out->len > MAX_LIST_BYTES) {
            return error_set(err, ERROR_TOO_LARGE,
                             "the results are over %zu MiB together; list the executions instead",
                             MAX_LIST_BYTES / MIB);
        }
        buffer_add(out, i > 0 ? "," : "");
        if (!history_write(reply->v1->store, reply->keys[i], &view, out, err))
            return false;
    }
    buffer_add(out, reply->is_list ? "]}" : "");
    return true;
}

void execution_reply_now(const struct execution_reply *reply, int status)
{
    AUTO_BUFFER struct buffer json = {0};
    struct error err;

    if (render(reply, &json, &err))
        http_respond(reply->request, status, "application/json", buffer_bytes(&json));
    else
        http_respond_error(reply->request, &err);
    if (reply->on_end)
        reply->on_end(true, reply->context);
}

static void end(struct waiter *waiter, bool is_complete)
{
    watcher_remove(&waiter->watcher);
    timer_free(waiter->patience);
    if (waiter->reply.on_end)
        waiter->reply.on_end(is_complete, waiter->reply.context);
    free(waiter);
}

static void answer(void *context)
{
    struct waiter *waiter = context;
    AUTO_BUFFER struct buffer json = {0};
    struct error err;

    if (render(&waiter->reply, &json, &err))
        slow_reply_finish(waiter->slow, 200, buffer_bytes(&json));
    else
        slow_reply_fail(waiter->slow, &err);
    end(waiter, true);
}

static void watch_next(struct waiter *waiter)
{
    while (waiter->runner && waiter->finished < waiter->reply.count) {
        if (runner_watch(waiter->runner, waiter->keys[waiter->finished++], &waiter->watcher))
            return;
    }
    answer(waiter);
}

static void on_progress(bool finished, const struct error *err, void *context)
{
    struct waiter *waiter = context;

    if (err) {
        struct error told = unsaved_explain(err);

        slow_reply_fail(waiter->slow, &told);
        end(waiter, true);
    } else if (finished) {
        watch_next(waiter);
    }
}

static void on_cancel(void *context)
{
    end(context, false);
}

void execution_reply_when_done(const struct execution_reply *reply, int64_t patience_ms)
{
    const struct v1 *v1 = reply->v1;
    struct waiter *waiter = alloc_zeroed(sizeof(*waiter) + reply->count * sizeof(int64_t));

    for (size_t i = 0; i < reply->count; i++)
        waiter->keys[i] = reply->keys[i];
    waiter->reply = *reply;
    waiter->reply.keys = waiter->keys;
    waiter->runner = reply->session ? session_runner(reply->session) : NULL;
    waiter->watcher = (struct watcher){.on_progress = on_progress, .context = waiter};
    waiter->slow = slow_reply_new(v1->loop, reply->request, v1->keepalive_ms, on_cancel, waiter);
    if (patience_ms > 0) {
        waiter->patience = timer_new(v1->loop, answer, waiter);
        timer_start(waiter->patience, patience_ms);
    }
    watch_next(waiter);
}
