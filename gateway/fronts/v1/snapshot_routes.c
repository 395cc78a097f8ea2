#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

enum {
    MAX_WAIT_S = 3600,
    DEFAULT_PAGE = 100,
    MAX_PAGE = 1000,
};

static bool respond(const struct call *call, const char *name, int status, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_RECORD struct record record = {0};

    if (!snapshot_find(v1->manager, call->caller->name, name, &record, err))
        return false;
    http_respond_json(call->request, status, snapshot_model(&record));
    return true;
}

static bool answer_taken(const struct call *call, const struct outcome *outcome, struct error *err)
{
    return respond(call, call->subject, 201, err);
}

static bool take_snapshot(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"name", "timeout_s", NULL};
    struct session *session = v1_find_running(call, err);
    const char *name = NULL;
    double wait_s = 0;

    return session && json_field_only(call->body, keys, err) &&
           json_field_require(call->body, "name", err) &&
           json_field_string(call->body, "name", &name, err) &&
           json_field_number(call->body, "timeout_s", 0.001, MAX_WAIT_S, &wait_s, err) &&
           later_answer(call, ops_snapshot(session, call->caller, name, wait_s, err),
                        (struct later){.answer = answer_taken, .subject = name});
}

static bool get_snapshot(const struct call *call, struct error *err)
{
    return respond(call, call->params[0], 200, err);
}

static bool delete_snapshot(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;

    if (!ops_delete_snapshot(v1->manager, call->caller, call->params[0], err))
        return false;
    http_respond_empty(call->request, 204);
    return true;
}

static bool list_snapshots(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    struct snapshot_page page = {.owner = call->caller->name, .limit = DEFAULT_PAGE};
    AUTO_JSON json_t *models = json_array();

    if (!v1_query_integer(call, "limit", 1, MAX_PAGE, &page.limit, err) ||
        !v1_query_integer(call, "after", 0, INT64_MAX, &page.after, err) ||
        !snapshots_list(v1->manager, &page, models, err))
        return false;
    http_respond_json(call->request, 200,
                      json_pack("{sO so?}", "snapshots", models, "next",
                                page.after ? json_sprintf("%lld", (long long)page.after) : NULL));
    return true;
}

static const struct listing_form list_form = {
    .items = "snapshots",
    .cursor = "after",
    .default_page = DEFAULT_PAGE,
    .max_page = MAX_PAGE,
};
static const struct placement as_list = {.listing = &list_form};

V1_AWAKE(take_snapshot)

const struct route v1_snapshot_routes[] = {
    {"POST", "/v1/sessions/{id}/snapshots", ROUTE_JSON, take_snapshot_awake, &as_new_snapshot},
    {"GET", "/v1/snapshots", 0, list_snapshots, &as_list},
    {"GET", "/v1/snapshots/{name}", 0, get_snapshot, &by_snapshot},
    {"DELETE", "/v1/snapshots/{name}", 0, delete_snapshot, &by_snapshot},
    {0},
};
