#include <stdlib.h>

#include "gateway/fronts/common/network_wait.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/front.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/json_field.h"

static bool get_network(const struct call *call, struct error *err)
{
    const struct session *session = v1_find_running(call, err);

    if (session)
        http_respond_json(call->request, 200, session_network(session));
    return session != NULL;
}

static void on_applied(struct http_request *request, json_t *network)
{
    http_respond_json(request, 200, json_incref(network));
}

static bool put_network(const struct call *call, struct error *err)
{
    struct session *session = v1_find_running(call, err);

    return session && network_wait_start(call, session, call->body, on_applied, err);
}

const struct route v1_network_routes[] = {
    {"GET", "/v1/sessions/{id}/network", 0, get_network, &by_id},
    {"PUT", "/v1/sessions/{id}/network", ROUTE_JSON, put_network, &by_id},
    {0},
};
