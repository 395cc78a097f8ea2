#include "gateway/server/node_routes.h"

#include <stdlib.h>

#include "gateway/http/response.h"
#include "gateway/server/admin_routes.h"
#include "gateway/server/checkup/checkup.h"
#include "gateway/server/checkup/report.h"
#include "gateway/server/tag.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

enum {
    IMAGE_WAIT_S = 20
};

static const char *own_name(const struct call *call)
{
    const struct operations *operations = call->front;

    return operations->runtime->config->cluster.node;
}

/* NULL unless the request is for another node. */
static const char *other_node(const struct call *call)
{
    const char *name = http_request_query(call->request, "node");

    return name && name[0] && strcmp(name, own_name(call) ?: "") != 0 ? name : NULL;
}

static struct destination locate_node(const struct call *call, struct bytes body)
{
    const char *name = other_node(call);

    if (!name)
        return (struct destination){.kind = DESTINATION_HERE};
    return (struct destination){.kind = DESTINATION_ID,
                                .name = alloc_format("%08x", tag_of_name(name))};
}

const struct placement by_node = {.locate = locate_node};

bool node_check_choice(const struct call *call, struct error *err)
{
    return !other_node(call) ||
           error_set(err, ERROR_NOT_FOUND, "there is no node named \"%.253s\"", other_node(call));
}

static bool list_pools(const struct call *call, struct error *err)
{
    const struct operations *operations = call->front;

    if (!node_check_choice(call, err))
        return false;
    http_respond_json(
        call->request, 200,
        json_pack("{so}", "pools", manager_describe_pools(operations->runtime->manager)));
    return true;
}

static void answer_health(json_t *report, const struct error *err, void *context)
{
    struct http_request *request = context;

    http_response_header(request, "Cache-Control", "no-store");
    if (report)
        http_respond_json(request, 200, json_incref(report));
    else
        http_respond_error(request, err);
}

static void cancel_checkup(void *checkup)
{
    checkup_cancel(checkup);
}

/* A check that waits for its profile's image. */
struct image_wait {
    struct call call;
    char *profile;
    struct pending *pulling;
};

static bool check_health(const struct call *call, struct error *err);

static void image_wait_free(void *context)
{
    struct image_wait *wait = context;

    pending_cancel(wait->pulling);
    free(wait->profile);
    free(wait);
}

/* One that cannot be had is a finding, since no kernel of the profile would start. */
static void answer_no_image(struct http_request *request, const char *profile, const char *why)
{
    AUTO_JSON json_t *report = report_new(profile);

    report_add(report, &(struct finding){"image", false, "it cannot be pulled"}, true);
    report_advise(report, "%s", why);
    answer_health(report, NULL, request);
}

static void on_pulled(const struct outcome *outcome, void *context)
{
    struct image_wait *wait = context;
    struct http_request *request = wait->call.request;
    struct error err;

    wait->pulling = NULL;
    http_request_on_cancel(request, NULL, NULL);
    if (outcome->is_late)
        http_respond_error(request, outcome->failure);
    else if (outcome->failure)
        answer_no_image(request, wait->profile, outcome->failure->message);
    else if (!check_health(&wait->call, &err))
        http_respond_error(request, &err);
    image_wait_free(wait);
}

static void await_image(const struct call *call, const char *profile, struct pending *pulling)
{
    struct image_wait *wait = alloc_zeroed(sizeof(*wait));

    *wait = (struct image_wait){
        {.front = call->front, .request = call->request, .caller = call->caller},
        alloc_string(profile),
        pulling};
    pending_then(pulling, on_pulled, wait);
    http_request_on_cancel(call->request, image_wait_free, wait);
}

static bool provide_image(struct checkup_plan *plan, struct pending **pulling, struct error *err)
{
    struct session_request wanted = {.profile = plan->profile, .owner = plan->owner};

    if (!plan->profile->images.own)
        return true;
    if (!ops_provide(plan->runtime->manager, &wanted, (struct provide_plan){.wait_s = IMAGE_WAIT_S},
                     pulling, err))
        return false;
    plan->with_image = wanted.profile;
    return true;
}

static bool check_health(const struct call *call, struct error *err)
{
    const struct operations *operations = call->front;
    struct checkup_plan plan = {.runtime = operations->runtime,
                                .config_file = operations->reloader.sources->file,
                                .owner = call->caller,
                                .done = answer_health,
                                .context = call->request};

    if (!node_check_choice(call, err))
        return false;
    plan.profile = owner_choose_profile(call->caller, &plan.runtime->config->profiles,
                                        http_request_query(call->request, "profile"), err);

    struct pending *pulling = NULL;
    struct checkup *checkup =
        plan.profile && provide_image(&plan, &pulling, err) ? checkup_start(&plan, err) : NULL;
    if (pulling)
        await_image(call, plan.profile->name, pulling);
    if (checkup)
        http_request_on_cancel(call->request, cancel_checkup, checkup);
    return checkup || pulling;
}

static bool list_lone_node(const struct call *call, struct error *err)
{
    const struct operations *operations = call->front;
    const struct manager *manager = operations->runtime->manager;
    const char *name = own_name(call);

    http_respond_json(
        call->request, 200,
        json_pack("{s[{ss? so? sn sb sb sb sb sI sI sn}]}", "nodes", "name", name, "tag",
                  name ? json_sprintf("%08x", tag_of_name(name)) : NULL, "address", "listed", true,
                  "answers", true, "has_room", manager_is_ready(manager, err), "draining",
                  manager_is_draining(manager), "sessions",
                  (json_int_t)manager_session_count(manager), "max_sessions",
                  (json_int_t)operations->runtime->config->manager.max_sessions, "trouble"));
    return true;
}

const struct route node_routes[] = {
    {"GET", "/v1/health", ROUTE_ADMIN, check_health, &by_node},
    {"GET", "/v1/pools", ROUTE_ADMIN, list_pools, &by_node},
    {0},
};

const struct route lone_node_routes[] = {
    {"GET", "/v1/nodes", ROUTE_ADMIN, list_lone_node, NULL},
    {0},
};
