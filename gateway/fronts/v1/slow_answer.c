#include "gateway/fronts/v1/slow_answer.h"

#include "gateway/fronts/common/slow_reply.h"
#include "protocol/base/alloc.h"

struct slow_answer {
    struct pending *pending;
    struct slow_reply *reply;
    int status;
    void (*describe)(const struct outcome *outcome, struct buffer *json);
};

static void on_done(const struct outcome *outcome, void *context)
{
    AUTO_FREE struct slow_answer *answer = context;
    AUTO_BUFFER struct buffer json = {0};

    if (outcome->failure) {
        slow_reply_fail(answer->reply, outcome->failure);
        return;
    }
    answer->describe(outcome, &json);
    slow_reply_finish(answer->reply, answer->status, buffer_bytes(&json));
}

static void on_client_left(void *context)
{
    AUTO_FREE struct slow_answer *answer = context;

    pending_cancel(answer->pending);
}

bool v1_answer_slowly(const struct call *call, struct pending *pending, int status,
                      void (*describe)(const struct outcome *outcome, struct buffer *json))
{
    const struct v1 *v1 = call->front;

    if (!pending)
        return false;

    struct slow_answer *answer = alloc_zeroed(sizeof(*answer));
    *answer = (struct slow_answer){
        pending, slow_reply_new(v1->loop, call->request, v1->keepalive_ms, on_client_left, answer),
        status, describe};
    pending_then(pending, on_done, answer);
    return true;
}
