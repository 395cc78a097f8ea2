#include "gateway/cluster/forward.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "gateway/fronts/mcp/rpc.h"
#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"

struct delay {
    struct forward forward;
    struct members_waiter waiter;
    struct timer *timer;
    void (*proceed)(const struct forward *forward, const void *detail);
    max_align_t detail[];
};

void forward_refuse(const struct forward *forward, const char *format, ...)
{
    struct rpc_fault fault = {.code = RPC_INTERNAL_ERROR};
    AUTO_BUFFER struct buffer response = {0};
    va_list args;

    va_start(args, format);
    vsnprintf(fault.message, sizeof(fault.message), format, args);
    va_end(args);

    if (forward->rpc_id.len > 0) {
        rpc_write_fault(&response, forward->rpc_id, &fault);
        http_respond(forward->request, 200, HTTP_JSON_TYPE, buffer_bytes(&response));
        return;
    }
    if (!http_request_has_taken_effect(forward->request))
        http_response_header(forward->request, "Retry-After", "1");
    http_respond_problem(forward->request, 503, FORWARD_AWAY_REASON, "%s", fault.message);
}

void forward_refuse_for(const struct forward *forward, const char *node, const char *trouble)
{
    forward_refuse(forward, "the node %s does not answer (%s), so its sessions are out of reach",
                   node, trouble);
}

static void on_cancel(void *context)
{
    AUTO_FREE struct delay *delay = context;

    members_stop_waiting(&delay->waiter);
    timer_free(delay->timer);
}

static void on_fresh(void *context)
{
    AUTO_FREE struct delay *delay = context;

    timer_free(delay->timer);
    http_request_on_cancel(delay->forward.request, NULL, NULL);
    delay->proceed(&delay->forward, delay->detail);
}

void forward_await_members(const struct forward *forward,
                           void (*proceed)(const struct forward *forward, const void *detail),
                           const void *detail, size_t size)
{
    struct delay *delay = alloc_zeroed(sizeof(*delay) + size);

    delay->forward = *forward;
    delay->proceed = proceed;
    if (size > 0)
        memcpy(delay->detail, detail, size);
    http_request_on_cancel(forward->request, on_cancel, delay);
    members_refresh(forward->cluster->members, &delay->waiter, on_fresh, delay);
}

void forward_await_time(const struct forward *forward, int64_t delay_ms,
                        void (*proceed)(const struct forward *forward, const void *detail))
{
    struct delay *delay = alloc_zeroed(sizeof(*delay));

    delay->forward = *forward;
    delay->proceed = proceed;
    delay->timer = timer_new(forward->cluster->setting.loop, on_fresh, delay);
    timer_start(delay->timer, delay_ms);
    http_request_on_cancel(forward->request, on_cancel, delay);
}
