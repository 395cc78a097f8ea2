#include "gateway/fronts/common/action.h"
#include "gateway/fronts/common/unsaved.h"
#include "gateway/fronts/mcp/execution_answer.h"
#include "gateway/fronts/mcp/waiting.h"
#include "protocol/base/json_raw.h"
#include "sessions/executions/history.h"
#include "sessions/executions/runner.h"

struct waiter {
    struct exchange *exchange;
    struct waiting waiting;
    struct session *session; /* valid for as long as the watcher is watching */
    int64_t key;
    struct watcher watcher;
    int64_t described; /* the number of the last output that progress has covered */
    struct buffer *news;
};

static void send_result(void *context)
{
    struct waiter *waiter = context;
    struct exchange *exchange = waiter->exchange;
    struct error err;

    if (execution_answer(exchange, waiter->key, waiter->waiting.offset, &err))
        answer_send(exchange);
    else
        answer_fail(exchange, &err);
}

static void on_progress(bool finished, const struct error *err, void *context)
{
    struct waiter *waiter = context;

    if (err) {
        struct error told = unsaved_explain(err);

        answer_fail(waiter->exchange, &told);
    } else if (finished) {
        send_result(waiter);
    }
}

static bool take_news(const struct output_event *event, void *context)
{
    struct waiter *waiter = context;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer line = {0};

    waiter->described = event->number;
    if (bytes_is(event->type, "stream"))
        json_raw_decode(json_raw_member(event->content, "text"), &text);
    answer_last_line(buffer_bytes(&text), &line);
    if (line.len > 0) {
        buffer_clear(waiter->news);
        buffer_append(waiter->news, buffer_bytes(&line));
    }
    return true;
}

static void describe(void *context, struct buffer *news)
{
    struct waiter *waiter = context;

    waiter->news = news;
    history_replay(waiter->exchange->mcp->store, waiter->key, waiter->described, take_news, waiter,
                   &(struct error){0});
}

static void stop_watching(void *context)
{
    struct waiter *waiter = context;

    watcher_remove(&waiter->watcher);
}

static void cancel(void *context)
{
    struct waiter *waiter = context;

    stop_watching(waiter);
    if (waiter->waiting.is_own)
        action_cancel_execution(waiter->exchange->mcp->store, waiter->session, waiter->key,
                                owner_name(waiter->exchange->caller));
}

void waiting_for_execution(struct exchange *exchange, struct session *session, int64_t key,
                           const struct waiting *waiting)
{
    static const struct work_class class = {describe, send_result, cancel, stop_watching};
    struct waiter *waiter = exchange_begin_work(exchange, &class, sizeof(*waiter));

    *waiter = (struct waiter){.exchange = exchange,
                              .waiting = *waiting,
                              .session = session,
                              .key = key,
                              .watcher = {.on_progress = on_progress, .context = waiter}};
    if (session && runner_watch(session_runner(session), key, &waiter->watcher))
        exchange_limit_wait(exchange, waiting->wait_s);
    else
        send_result(waiter);
}
