#include "gateway/fronts/v1/execution_reply.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "gateway/fronts/common/execution_json.h"
#include "gateway/fronts/common/slow_reply.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/members.h"
#include "sessions/executions/public.h"
#include "sessions/session/public.h"

/* A page ends early once it is this long. */
#define PAGE_BYTES (16 * MIB)

/* What one turn of the loop writes, but at least one part of an execution. */
enum {
    STEP_PARTS = 8,
    STEP_BYTES = 64 * 1024
};

struct waiter {
    struct execution_reply reply;
    struct slow_reply *slow;
    struct follower *follower; /* until the answer begins */

    struct execution_json *json; /* of the one that is being written, or NULL */
    size_t written;
    size_t written_bytes;
    bool is_page;
    bool has_more; /* after the page */
    int64_t keys[];
};

static void end(struct waiter *waiter, bool is_complete)
{
    follower_free(waiter->follower);
    execution_json_free(waiter->json);
    if (waiter->reply.on_end)
        waiter->reply.on_end(is_complete, waiter->reply.context);
    free(waiter);
}

static void on_sent(void *context, bool has_left)
{
    end(context, !has_left);
}

static void write_end(const struct waiter *waiter, struct buffer *out)
{
    if (!waiter->is_page) {
        buffer_add(out, waiter->reply.is_list ? "]}" : "");
        return;
    }

    bool has_more = waiter->has_more || waiter->written < waiter->reply.count;
    AUTO_FREE char *next =
        has_more ? alloc_format("%" PRId64, waiter->keys[waiter->written - 1]) : NULL;
    buffer_add(out, "]");
    MEMBERS_CLOSE(out, MEMBER_TEXT("next", next));
}

static bool write_part(struct waiter *waiter, struct buffer *out, struct error *err)
{
    const struct execution_reply *reply = &waiter->reply;
    size_t start = out->len;
    bool is_done = false;

    if (!waiter->json) {
        struct execution_view view = {reply->inline_bytes, reply->v1->sessions_url};

        buffer_add(out, waiter->written > 0 ? "," : "");
        waiter->json = execution_json_new(reply->v1->store, waiter->keys[waiter->written++], &view);
    }
    if (!execution_json_next(waiter->json, out, &is_done, err))
        return false;
    waiter->written_bytes += out->len - start;
    if (is_done)
        execution_json_free(TAKE(waiter->json));
    return true;
}

static bool is_at_end(const struct waiter *waiter)
{
    return !waiter->json && (waiter->written == waiter->reply.count ||
                             (waiter->is_page && waiter->written_bytes > PAGE_BYTES));
}

static bool write_some(void *context, struct buffer *out, bool *is_last, struct error *err)
{
    struct waiter *waiter = context;

    if (waiter->written == 0 && waiter->reply.is_list) {
        buffer_add(out, "{");
        members_begin(out, "executions", "[");
    }
    for (int i = 0; i < STEP_PARTS && !is_at_end(waiter) && (i == 0 || out->len < STEP_BYTES);
         i++) {
        if (!write_part(waiter, out, err))
            return false;
    }
    *is_last = is_at_end(waiter);
    if (*is_last)
        write_end(waiter, out);
    return true;
}

static void send_answer(struct waiter *waiter, int status)
{
    static const struct reply_source source = {write_some, on_sent};

    follower_free(TAKE(waiter->follower));
    slow_reply_send(waiter->slow, status, &source, waiter);
}

static void on_finished(const struct follower_end *how, void *context)
{
    struct waiter *waiter = context;

    if (how->err) {
        slow_reply_fail(waiter->slow, how->err);
        end(waiter, true);
    } else {
        send_answer(waiter, 200);
    }
}

static void on_cancel(void *context)
{
    end(context, false);
}

static struct waiter *waiter_new(const struct execution_reply *reply)
{
    const struct v1 *v1 = reply->v1;
    struct waiter *waiter = alloc_zeroed(sizeof(*waiter) + reply->count * sizeof(int64_t));

    for (size_t i = 0; i < reply->count; i++)
        waiter->keys[i] = reply->keys[i];
    waiter->reply = *reply;
    waiter->reply.keys = waiter->keys;
    waiter->slow = slow_reply_new(v1->loop, reply->request, v1->keepalive_ms, on_cancel, waiter);
    return waiter;
}

void execution_reply_now(const struct execution_reply *reply, int status)
{
    send_answer(waiter_new(reply), status);
}

void execution_reply_page(const struct execution_reply *reply, int64_t session_key, int64_t after,
                          size_t limit)
{
    AUTO_FREE int64_t *keys = alloc_resize(NULL, limit + 1, sizeof(*keys));
    struct execution_reply page = *reply;
    size_t count = limit + 1;
    struct error err;

    if (!history_list(reply->v1->store, session_key, after, keys, &count, &err)) {
        http_respond_error(reply->request, &err);
        return;
    }
    page.keys = keys;
    page.count = MIN(count, limit);
    page.is_list = true;

    struct waiter *waiter = waiter_new(&page);
    waiter->is_page = true;
    waiter->has_more = count > limit;
    send_answer(waiter, 200);
}

void execution_reply_when_done(const struct execution_reply *reply, double wait_s)
{
    static const struct follower_handlers handlers = {.on_end = on_finished};
    struct followed_executions what = {reply->v1->store, reply->session, reply->keys,
                                       .count = reply->count};
    struct waiter *waiter = waiter_new(reply);

    waiter->follower = follow_executions(reply->v1->loop, &what, &handlers, waiter);
    follower_limit_wait(waiter->follower, wait_s);
}
