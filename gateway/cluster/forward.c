#include "gateway/cluster/forward.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "gateway/fronts/mcp/rpc.h"
#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"

struct delay {
    struct errand errand;
    struct members_waiter waiter;
    void (*proceed)(const struct errand *errand, const void *detail);
    max_align_t detail[];
};

void errand_refuse(const struct errand *errand, const char *format, ...)
{
    struct rpc_fault fault = {.code = RPC_INTERNAL_ERROR};
    AUTO_BUFFER struct buffer response = {0};
    va_list args;

    va_start(args, format);
    vsnprintf(fault.message, sizeof(fault.message), format, args);
    va_end(args);

    if (errand->rpc_id.len > 0) {
        rpc_write_fault(&response, errand->rpc_id, &fault);
        http_respond(errand->request, 200, HTTP_JSON_TYPE, buffer_bytes(&response));
        return;
    }
    if (!http_request_has_taken_effect(errand->request))
        http_response_header(errand->request, "Retry-After", "1");
    http_respond_problem(errand->request, 503, ERRAND_AWAY_REASON, "%s", fault.message);
}

void errand_refuse_for(const struct errand *errand, const char *node, const char *trouble)
{
    errand_refuse(errand, "the node %s does not answer (%s), so its sessions are out of reach",
                  node, trouble);
}

static void on_cancel(void *context)
{
    AUTO_FREE struct delay *delay = context;

    members_stop_waiting(&delay->waiter);
}

static void on_fresh(void *context)
{
    AUTO_FREE struct delay *delay = context;

    http_request_on_cancel(delay->errand.request, NULL, NULL);
    delay->proceed(&delay->errand, delay->detail);
}

void errand_await_members(const struct errand *errand,
                          void (*proceed)(const struct errand *errand, const void *detail),
                          const void *detail, size_t size)
{
    struct delay *delay = alloc_zeroed(sizeof(*delay) + size);

    delay->errand = *errand;
    delay->proceed = proceed;
    if (size > 0)
        memcpy(delay->detail, detail, size);
    http_request_on_cancel(errand->request, on_cancel, delay);
    members_refresh(errand->cluster->members, &delay->waiter, on_fresh, delay);
}
