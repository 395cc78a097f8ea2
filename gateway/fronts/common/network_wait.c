#include "gateway/fronts/common/network_wait.h"

#include "protocol/base/alloc.h"

struct network_wait {
    struct network_change change;
    struct http_request *request;
    network_wait_answer *answer;
    json_t *network;
};

static void on_applied(void *context)
{
    AUTO_FREE struct network_wait *wait = context;

    wait->answer(wait->request, wait->network);
    json_decref(wait->network);
}

static void on_cancel(void *context)
{
    AUTO_FREE struct network_wait *wait = context;

    network_cancel_change(&wait->change);
    json_decref(wait->network);
}

bool network_wait_start(const struct call *call, struct session *session, json_t *wish,
                        network_wait_answer *answer, struct error *err)
{
    AUTO_FREE struct network_wait *wait = alloc_zeroed(sizeof(*wait));

    *wait = (struct network_wait){.change = {.done = on_applied, .context = wait},
                                  .request = call->request,
                                  .answer = answer};
    if (!session_set_network(session, wish, call->caller->name, &wait->change, err))
        return false;
    wait->network = session_network(session);
    http_request_on_cancel(call->request, on_cancel, TAKE(wait));
    return true;
}
