#include "gateway/cluster/cluster.h"

#include <stdio.h>
#include <stdlib.h>

#include "gateway/cluster/dispatch.h"
#include "gateway/cluster/holdings.h"
#include "gateway/cluster/outbound.h"
#include "gateway/cluster/placement.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"

#define SANDBOX_HEADER "E2b-Sandbox-Id"

static bool answer_question(const struct call *call, struct error *err)
{
    const struct cluster *cluster = call->front;
    const struct cluster_setting *node = &cluster->setting;

    if (!question_is_genuine(&cluster->asker, call->request))
        return error_set(err, ERROR_FORBIDDEN, "this route is for nodes that share the token");
    if (!http_request_tag_connection(call->request, cluster))
        return true;

    struct report report = {.instance = cluster->instance,
                            .sessions = (int64_t)manager_session_count(node->manager),
                            .max_sessions = node->max_sessions,
                            .has_room = manager_is_ready(node->manager, err),
                            .holds = holdings_include(node, call->request),
                            .key = holdings_note_key(node, call->request)};
    snprintf(report.name, sizeof(report.name), "%s", node->options->node);
    question_answer(&cluster->asker, call->request, &report);
    return true;
}

static json_t *node_model(const struct member *member)
{
    bool answers = member->state == MEMBER_ANSWERING;

    return json_pack("{ss? so? so? sb sb sb so? ss?}", "name",
                     member->is_named ? member->label : NULL, "tag",
                     member->is_named ? json_sprintf("%08x", member->tag) : NULL, "address",
                     member->address.port
                         ? json_sprintf("%s:%u", member->address.host.text, member->address.port)
                         : NULL,
                     "listed", member->is_listed, "answers", answers, "has_room",
                     answers && member->report.has_room, "sessions",
                     answers ? json_integer(member->report.sessions) : NULL, "trouble",
                     answers ? NULL : member->trouble);
}

static void answer_nodes(const struct forward *forward, const void *unused)
{
    const struct members *members = forward->cluster->members;
    json_t *models = json_array();

    for (const struct member *member = NULL; (member = members_next(members, member));)
        json_array_append_new(models, node_model(member));
    http_respond_json(forward->request, 200, json_pack("{so}", "nodes", models));
}

static bool list_nodes(const struct call *call, struct error *err)
{
    forward_await_members(&(struct forward){.cluster = call->front, .request = call->request},
                          answer_nodes, NULL, 0);
    return true;
}

static void place(const struct forward *forward, const void *unused)
{
    const char *sandbox = http_request_header(forward->request, SANDBOX_HEADER);

    if (sandbox)
        place_by_id(forward, sandbox);
    else
        dispatch_by_route(forward);
}

static bool may_belong_elsewhere(const struct cluster *cluster, struct http_request *request)
{
    return http_request_header(request, SANDBOX_HEADER) ||
           router_placement(cluster->setting.router, request);
}

static void on_request(struct http_request *request, void *context)
{
    struct cluster *cluster = context;
    struct forward forward = {.cluster = cluster, .request = request};
    const char *hop = http_request_header(request, OUTBOUND_HOP_HEADER);
    uint32_t tag;

    if (hop && (!tag_parse(hop, &tag) || tag != cluster->tag)) {
        http_respond_problem(request, 421, "misdirected", "this was meant for another node");
        return;
    }
    if (hop || !may_belong_elsewhere(cluster, request)) {
        router_dispatch(request, cluster->setting.router);
        return;
    }
    if (!access_check_source(cluster->setting.access, request))
        return;
    if (members_are_known(cluster->members))
        place(&forward, NULL);
    else
        forward_await_members(&forward, place, NULL, 0);
}

struct cluster *cluster_new(const struct cluster_setting *setting, struct error *err)
{
    static const struct route own_routes[] = {
        {"GET", QUESTION_PATH, ROUTE_PUBLIC, answer_question, NULL},
        {"POST", QUESTION_PATH, ROUTE_PUBLIC, answer_question, NULL},
        {"GET", "/cluster/nodes", ROUTE_ADMIN, list_nodes, NULL},
        {0},
    };
    struct cluster *cluster = alloc_zeroed(sizeof(*cluster));

    *cluster = (struct cluster){
        .setting = *setting,
        .tag = tag_of_name(setting->options->node),
        .instance = uuid_new(),
        .asker = {.peering = {.loop = setting->loop,
                              .own_server = setting->server,
                              .timeout_ms = setting->options->timeout_ms},
                  .base_url = router_base(setting->router),
                  .keyring = &setting->access->keyring},
    };
    socket_group_init(&cluster->asker.peering.sockets);
    cluster->members = members_new(&cluster->asker, setting->options, err);
    if (!cluster->members) {
        cluster_free(cluster);
        return NULL;
    }
    router_add(setting->router, own_routes, cluster);
    http_server_divert(setting->server, on_request, cluster);
    return cluster;
}

void cluster_free(struct cluster *cluster)
{
    if (!cluster)
        return;
    members_free(cluster->members);
    socket_group_close(&cluster->asker.peering.sockets);
    free(cluster);
}
