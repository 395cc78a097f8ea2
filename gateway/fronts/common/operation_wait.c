#include "gateway/fronts/common/operation_wait.h"

#include <stdlib.h>

#include "gateway/http/response.h"
#include "protocol/base/alloc.h"

static void wait_free(struct operation_wait *wait)
{
    free(wait->name);
    free(wait);
}

static void on_done(const struct operation_result *result, void *context)
{
    struct operation_wait *wait = context;

    if (result->failure)
        http_respond_error(wait->request, result->failure);
    else
        wait->answer(wait, result);
    wait_free(wait);
}

static void on_cancel(void *context)
{
    struct operation_wait *wait = context;

    operation_abandon(wait->operation);
    wait_free(wait);
}

struct operation_wait *operation_wait_new(const struct call *call, operation_wait_answer *answer)
{
    struct operation_wait *wait = alloc_zeroed(sizeof(*wait));

    *wait = (struct operation_wait){.request = call->request,
                                    .front = call->front,
                                    .caller = {on_done, wait, call->caller->name},
                                    .answer = answer};
    return wait;
}

bool operation_wait_for(struct operation_wait *wait, struct operation *operation)
{
    wait->operation = operation;
    if (operation)
        http_request_on_cancel(wait->request, on_cancel, wait);
    else
        wait_free(wait);
    return operation != NULL;
}
