#include "gateway/fronts/mcp/waiting.h"

#include "gateway/fronts/mcp/command_answer.h"
#include "gateway/fronts/mcp/execution_answer.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"
#include "sessions/executions/public.h"
#include "sessions/session/public.h"

struct waiter {
    struct exchange *exchange;
    struct waiting waiting;
    struct follower *follower;
    int64_t key; /* an execution's */

    /* How much output progress has covered, of an execution or of a command. */
    int64_t described;
    struct transcript_cursor cursor;
    struct buffer *news;
};

static void send_result(const struct follower_end *end, void *context)
{
    struct waiter *waiter = context;
    struct exchange *exchange = waiter->exchange;
    struct error err;

    if (end->err) {
        answer_fail(exchange, end->err);
    } else if (end->command) {
        command_answer(&exchange->answer, end->command, waiter->waiting.offset);
        answer_send(exchange);
    } else if (execution_answer(exchange, waiter->key, waiter->waiting.offset, &err)) {
        answer_send(exchange);
    } else {
        answer_fail(exchange, &err);
    }
}

static const struct follower_handlers handlers = {.on_end = send_result};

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
    const struct command *command = follower_command(waiter->follower);

    waiter->news = news;
    if (command)
        command_answer_news(command, &waiter->cursor, news);
    else
        history_replay(waiter->exchange->mcp->store, waiter->key, waiter->described, take_news,
                       waiter, &(struct error){0});
}

static void stop_following(void *context)
{
    struct waiter *waiter = context;

    follower_free(TAKE(waiter->follower));
}

static void cancel(void *context)
{
    struct waiter *waiter = context;

    if (waiter->waiting.is_own)
        follower_cancel(TAKE(waiter->follower), waiter->exchange->caller);
}

static struct waiter *begin(struct exchange *exchange, const struct waiting *waiting)
{
    static const struct work_class class = {
        .describe = describe, .cancel = cancel, .clear = stop_following};
    struct waiter *waiter = exchange_begin_work(exchange, &class, sizeof(*waiter));

    waiter->exchange = exchange;
    waiter->waiting = *waiting;
    return waiter;
}

void waiting_for_execution(struct exchange *exchange, struct session *session, int64_t key,
                           const struct waiting *waiting)
{
    struct followed_executions what = {exchange->mcp->store, session, &key, .count = 1};
    struct waiter *waiter = begin(exchange, waiting);

    waiter->key = key;
    waiter->follower = follow_executions(exchange->mcp->loop, &what, &handlers, waiter);
    follower_limit_wait(waiter->follower, waiting->wait_s);
}

void waiting_for_command(struct exchange *exchange, struct command *command,
                         const struct waiting *waiting)
{
    struct waiter *waiter = begin(exchange, waiting);

    waiter->follower = follow_command(exchange->mcp->loop, command, (struct transcript_cursor){0},
                                      &handlers, waiter);
    follower_limit_wait(waiter->follower, waiting->wait_s);
}
