/* Taking and listing snapshots, which to E2B are templates. */

#include <inttypes.h>
#include <string.h>

#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/e2b/lease.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/template_names.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

enum {
    PAGE = 100
};

static json_t *info_of(const char *name)
{
    AUTO_FREE char *id = template_of_snapshot(name);

    return json_pack("{ss s[s]}", "snapshotID", id, "names", id);
}

static bool answer_taken(const struct call *call, const struct outcome *outcome, struct error *err)
{
    json_t *info = info_of(call->subject);

    json_object_set(info, "notCarried", outcome->not_carried);
    http_respond_json(call->request, 201, info);
    return true;
}

static bool take_snapshot(const struct call *call, struct error *err)
{
    const struct lease *lease = lease_of_call(call, err);
    struct uuid unnamed = uuid_new();
    const char *given = unnamed.text;

    if (!lease || !json_field_string(call->body, "name", &given, err))
        return false;
    if (lease_is_paused(lease))
        return error_set(err, ERROR_CONFLICT, "the sandbox is paused: connect to it first");

    AUTO_FREE char *name = template_snapshot(given);
    return later_answer(call, ops_snapshot(lease_session(lease), call->caller, name, 0, err),
                        (struct later){.answer = answer_taken, .subject = name});
}

static bool list_snapshots(const struct call *call, struct error *err)
{
    const struct e2b *e2b = call->front;
    const struct http_request *request = call->request;
    const char *wanted = http_request_query(request, "name");
    AUTO_FREE char *name = wanted ? template_snapshot(wanted) : NULL;
    struct snapshot_page page = {call->caller->name, name, http_request_query(request, "sandboxID"),
                                 PAGE, 0};
    AUTO_JSON json_t *models = json_array();

    if (!argument_read_integer("limit", http_request_query(request, "limit"), 1, PAGE, &page.limit,
                               err) ||
        !argument_read_integer("nextToken", http_request_query(request, "nextToken"), 1, INT64_MAX,
                               &page.after, err) ||
        !snapshots_list(e2b->manager, &page, models, err))
        return false;

    json_t *infos = json_array();
    AUTO_FREE char *token = alloc_format("%" PRId64, page.after);
    for (size_t i = 0; i < json_array_size(models); i++) {
        json_array_append_new(
            infos, info_of(json_string_value(json_object_get(json_array_get(models, i), "name"))));
    }
    if (page.after)
        http_response_header(call->request, "X-Next-Token", token);
    http_respond_json(call->request, 200, infos);
    return true;
}

static struct destination locate_new(const struct call *call, struct bytes body)
{
    AUTO_FREE char *given = placement_text(placement_object(body), "name");
    AUTO_FREE char *name = given ? template_snapshot(given) : NULL;

    return destination_of_new_snapshot(call->params[0], name);
}

static const struct listing_form list_form = {
    .cursor = "nextToken",
    .default_page = PAGE,
    .max_page = PAGE,
    .next_header = "X-Next-Token",
};
static const struct placement as_list = {.listing = &list_form};
static const struct placement as_new = {.locate = locate_new, .reads_body = true};

const struct route e2b_snapshot_routes[] = {
    {"POST", "/sandboxes/{id}/snapshots", ROUTE_JSON, take_snapshot, &as_new},
    {"GET", "/snapshots", 0, list_snapshots, &as_list},
    {0},
};
