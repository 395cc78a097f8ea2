#include <stdlib.h>

#include "gateway/http/response.h"
#include "gateway/v1/front.h"
#include "gateway/v1/routes.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

/* A request that waits for its rules to be in force. */
struct pending {
    struct network_change change;
    struct http_request *request;
    json_t *answer;
};

static bool get_network(const struct call *call, struct error *err)
{
    const struct session *session = v1_find_running(call, err);

    if (session)
        http_respond_json(call->request, 200, session_network(session));
    return session != NULL;
}

static void on_applied(void *context)
{
    AUTO_FREE struct pending *pending = context;

    http_respond_json(pending->request, 200, pending->answer);
}

static void on_cancel(void *context)
{
    AUTO_FREE struct pending *pending = context;

    network_cancel_change(&pending->change);
    json_decref(pending->answer);
}

static bool put_network(const struct call *call, struct error *err)
{
    struct session *session = v1_find_running(call, err);
    AUTO_FREE struct pending *pending = alloc_zeroed(sizeof(*pending));

    pending->change = (struct network_change){.done = on_applied, .context = pending};
    if (!session ||
        !session_set_network(session, call->body, call->caller->name, &pending->change, err))
        return false;
    pending->request = call->request;
    pending->answer = session_network(session);
    http_request_on_cancel(call->request, on_cancel, TAKE(pending));
    return true;
}

const struct route v1_network_routes[] = {
    {"GET", "/v1/sessions/{id}/network", 0, get_network},
    {"PUT", "/v1/sessions/{id}/network", ROUTE_JSON, put_network},
    {0},
};
