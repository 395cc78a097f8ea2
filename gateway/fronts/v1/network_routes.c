
#include "gateway/fronts/common/later.h"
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

static bool answer_applied(const struct call *call, const struct outcome *outcome,
                           struct error *err)
{
    http_respond_json(call->request, 200, json_incref(outcome->network));
    return true;
}

static bool put_network(const struct call *call, struct error *err)
{
    struct session *session = v1_find_running(call, err);

    return session && later_answer(call, ops_set_network(session, call->caller, call->body, err),
                                   (struct later){.answer = answer_applied});
}

static bool get_refusals(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};
    json_t *refused =
        v1_find(call, &found, err) ? refusals_list(v1->store, found.record->key, err) : NULL;

    if (refused)
        http_respond_json(call->request, 200, json_pack("{so}", "refused", refused));
    return refused != NULL;
}

const struct route v1_network_routes[] = {
    {"GET", "/v1/sessions/{id}/network/refused", 0, get_refusals, &by_id},
    {"GET", "/v1/sessions/{id}/network", 0, get_network, &by_id},
    {"PUT", "/v1/sessions/{id}/network", ROUTE_JSON, put_network, &by_id},
    {0},
};
