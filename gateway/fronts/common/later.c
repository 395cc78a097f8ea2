#include "gateway/fronts/common/later.h"

#include <stdlib.h>

#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "sessions/policy/public.h"

struct waiting_call {
    struct call call;
    struct later later;
    struct pending *pending;
};

static void waiting_call_free(struct waiting_call *waiting)
{
    json_decref(waiting->call.body);
    owner_release(waiting->call.caller);
    free(waiting->call.subject);
    free(waiting);
}

void later_refuse(const struct call *call, const struct outcome *outcome)
{
    if (outcome->death && outcome->failure->kind != ERROR_NO_SPACE)
        http_respond_problem(call->request, 500, "start_failed", "the kernel could not start: %s",
                             outcome->death);
    else
        http_respond_error(call->request, outcome->failure);
}

static bool answer(const struct call *call, const struct later *later,
                   const struct outcome *outcome, struct error *err)
{
    if (later->again)
        return later->again(call, err);
    if (later->answer)
        return later->answer(call, outcome, err);
    http_respond_empty(call->request, 204);
    return true;
}

static void on_done(const struct outcome *outcome, void *context)
{
    struct waiting_call *waiting = context;
    const struct call *call = &waiting->call;
    const struct later *later = &waiting->later;
    struct error err;

    http_request_on_cancel(call->request, NULL, NULL);
    if (outcome->failure) {
        if (later->undo)
            later->undo(call);
        (later->refuse ?: later_refuse)(call, outcome);
    } else if (!answer(call, later, outcome, &err)) {
        http_respond_error(call->request, &err);
    }
    waiting_call_free(waiting);
}

static void on_client_left(void *context)
{
    struct waiting_call *waiting = context;

    pending_cancel(waiting->pending);
    if (waiting->later.undo)
        waiting->later.undo(&waiting->call);
    waiting_call_free(waiting);
}

bool later_answer(const struct call *call, struct pending *pending, struct later later)
{
    if (!pending)
        return false;

    struct waiting_call *waiting = alloc_zeroed(sizeof(*waiting));
    *waiting = (struct waiting_call){*call, later, pending};
    waiting->call.subject = alloc_string(later.subject);
    waiting->call.path = NULL;
    json_incref(call->body);
    owner_retain(call->caller);
    pending_then(pending, on_done, waiting);
    http_request_on_cancel(call->request, on_client_left, waiting);
    return true;
}
