#include "gateway/fronts/common/slow_reply.h"

#include <stdlib.h>

#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "gateway/http/stream.h"
#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"

/* A source's pieces are gathered until there is this much. */
#define WRITE_BYTES (64 * KIB)

struct slow_reply {
    struct http_request *request; /* until the answer is committed */
    struct http_stream *body;     /* from then on */
    struct timer *keepalive;
    int64_t keepalive_ms;
    void (*on_cancel)(void *context);
    void (*on_writable)(void *context);
    void *context;

    /* For slow_reply_send. */
    const struct reply_source *source;
    struct timer *turn;
    struct buffer gathered;
    int status;
    bool has_begun;
};

static void reply_free(struct slow_reply *reply)
{
    timer_free(reply->keepalive);
    timer_free(reply->turn);
    buffer_clear(&reply->gathered);
    free(reply);
}

static void on_client_left(void *context)
{
    struct slow_reply gone = *(struct slow_reply *)context;

    reply_free(context);
    if (gone.source)
        gone.source->end(gone.context, true);
    else if (gone.on_cancel)
        gone.on_cancel(gone.context);
}

static void on_room(void *context)
{
    struct slow_reply *reply = context;

    if (reply->source)
        timer_start(reply->turn, 0);
    else if (reply->on_writable)
        reply->on_writable(reply->context);
}

static void commit(struct slow_reply *reply)
{
    static const struct http_stream_handlers handlers = {on_room, on_client_left};

    if (reply->request) {
        http_response_header(reply->request, "X-Accel-Buffering", "no");
        reply->body = http_respond_stream(TAKE(reply->request), reply->status, HTTP_JSON_TYPE, -1,
                                          &handlers, reply);
    }
}

static void on_silence(void *context)
{
    struct slow_reply *reply = context;

    commit(reply);
    if (http_stream_is_writable(reply->body))
        http_stream_write(reply->body, BYTES("\n"));
    timer_start(reply->keepalive, reply->keepalive_ms);
}

static void break_off(struct slow_reply *reply, const struct error *err)
{
    if (!reply->has_begun) {
        slow_reply_fail(reply, err);
        return;
    }
    log_warning(NULL, "send an answer: %s", err->message);
    http_stream_abort(reply->body);
    reply_free(reply);
}

static void take_turn(void *context)
{
    struct slow_reply *reply = context;
    struct slow_reply own = *reply;
    bool is_last = false;
    struct error err;

    if (!reply->source->next(reply->context, &reply->gathered, &is_last, &err)) {
        break_off(reply, &err);
        own.source->end(own.context, false);
        return;
    }
    if (is_last) {
        slow_reply_finish(reply, reply->status, buffer_bytes(&reply->gathered));
        own.source->end(own.context, false);
        return;
    }
    commit(reply);
    if (reply->gathered.len >= WRITE_BYTES) {
        http_stream_write(reply->body, buffer_bytes(&reply->gathered));
        buffer_clear(&reply->gathered);
    }
    reply->has_begun = true;
    if (http_stream_is_writable(reply->body))
        timer_start(reply->turn, 0);
}

void slow_reply_send(struct slow_reply *reply, int status, const struct reply_source *source,
                     void *context)
{
    timer_stop(reply->keepalive);
    reply->status = status;
    reply->source = source;
    reply->context = context;
    take_turn(reply);
}

struct slow_reply *slow_reply_new(struct event_base *loop, struct http_request *request,
                                  int64_t keepalive_ms, void (*on_cancel)(void *context),
                                  void *context)
{
    struct slow_reply *reply = alloc_zeroed(sizeof(*reply));

    *reply = (struct slow_reply){
        .request = request,
        .keepalive = timer_new(loop, on_silence, reply),
        .turn = timer_new(loop, take_turn, reply),
        .keepalive_ms = keepalive_ms,
        .on_cancel = on_cancel,
        .context = context,
        .status = 200,
    };
    http_request_on_cancel(request, on_client_left, reply);
    timer_start(reply->keepalive, keepalive_ms);
    return reply;
}

struct http_stream *slow_reply_begin(struct slow_reply *reply, void (*on_writable)(void *context))
{
    commit(reply);
    timer_stop(reply->keepalive);
    reply->on_writable = on_writable;
    return reply->body;
}

void slow_reply_finish(struct slow_reply *reply, int status, struct bytes json)
{
    if (reply->request) {
        http_respond(reply->request, status, HTTP_JSON_TYPE, json);
    } else {
        http_stream_write(reply->body, json);
        http_stream_end(reply->body);
    }
    reply_free(reply);
}

void slow_reply_fail(struct slow_reply *reply, const struct error *err)
{
    if (reply->request) {
        http_respond_error(reply->request, err);
        reply_free(reply);
        return;
    }

    AUTO_FREE char *text = http_problem_text(http_error_reason(err), err->message);

    slow_reply_finish(reply, 200, bytes_of(text));
}
