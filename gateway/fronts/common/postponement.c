#include "gateway/fronts/common/postponement.h"

#include <stdlib.h>

#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/timer.h"
#include "sessions/policy/owner.h"

enum {
    LOOK_EVERY_MS = 20,
    PATIENCE_MS = 10 * 1000,
};

struct postponement {
    struct call call;
    const struct postponement_plan *plan;
    struct timer *look;
    int64_t deadline_ms;
};

static void postponement_free(void *context)
{
    struct postponement *postponement = context;

    timer_free(postponement->look);
    json_decref(postponement->call.body);
    owner_release(postponement->call.caller);
    free(postponement);
}

static void look(void *context)
{
    struct postponement *postponement = context;
    const struct call *call = &postponement->call;
    struct error err;

    if (postponement->plan->must_wait(call) && clock_now_ms() < postponement->deadline_ms) {
        timer_start(postponement->look, LOOK_EVERY_MS);
        return;
    }
    http_request_on_cancel(call->request, NULL, NULL);
    if (!postponement->plan->handle(call, &err))
        http_respond_error(call->request, &err);
    postponement_free(postponement);
}

bool postponement_begin(struct event_base *loop, const struct call *call,
                        const struct postponement_plan *plan, struct error *err)
{
    if (!plan->must_wait(call))
        return plan->handle(call, err);

    struct postponement *postponement = alloc_zeroed(sizeof(*postponement));
    *postponement = (struct postponement){.call = *call,
                                          .plan = plan,
                                          .look = timer_new(loop, look, postponement),
                                          .deadline_ms = clock_now_ms() + PATIENCE_MS};
    postponement->call.subject = NULL;
    postponement->call.path = NULL;
    json_incref(call->body);
    owner_retain(call->caller);
    http_request_on_cancel(call->request, postponement_free, postponement);
    timer_start(postponement->look, LOOK_EVERY_MS);
    return true;
}
