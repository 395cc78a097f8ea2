#include "gateway/cluster/cluster.h"

#include <stdio.h>
#include <stdlib.h>

#include "gateway/cluster/dispatch.h"
#include "gateway/cluster/handover.h"
#include "gateway/cluster/holdings.h"
#include "gateway/cluster/intake.h"
#include "gateway/cluster/outbound.h"
#include "gateway/cluster/placement.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"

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
                            .is_giving = handover_is_under_way(cluster->handover),
                            .holds = holdings_include(node, call->request),
                            .has_id = holdings_include_id(node, call->request),
                            .key = holdings_note_key(node, call->request)};
    snprintf(report.name, sizeof(report.name), "%s", node->options->node);
    intake_answer(cluster->intake, call->request, &report);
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

static bool may_belong_elsewhere(const struct cluster *cluster, struct http_request *request)
{
    return http_request_header(request, DISPATCH_SANDBOX_HEADER) ||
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
    if (hop)
        outbound_read_hop(hop, &forward.route);

    /* A name that this node was found to hold can only have left if it is giving things away. */
    bool stays = hop && !forward.route.id.text[0] &&
                 (forward.route.passes == 0 || !handover_is_under_way(cluster->handover));
    if (stays || !may_belong_elsewhere(cluster, request)) {
        router_dispatch(request, cluster->setting.router);
        return;
    }
    if (!router_check_source(cluster->setting.router, request))
        return;
    if (members_are_known(cluster->members))
        dispatch_place(&forward, NULL);
    else
        forward_await_members(&forward, dispatch_place, NULL, 0);
}

struct cluster *cluster_new(const struct cluster_setting *setting, struct error *err)
{
    static const struct route own_routes[] = {
        {"GET", QUESTION_PATH, ROUTE_PUBLIC, answer_question, NULL},
        {"POST", QUESTION_PATH, ROUTE_PUBLIC, answer_question, NULL},
        {"POST", INTAKE_PATH, ROUTE_PUBLIC, intake_receive, NULL},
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
    cluster->intake = intake_new(cluster);
    if (!cluster->members ||
        !(cluster->moves = moves_open(setting->manager, setting->retention,
                                      keyring_admin_digest(&setting->access->keyring), err)) ||
        !(cluster->handover = handover_new(cluster, err))) {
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
    if (cluster->moves)
        moves_stop(cluster->moves);
    handover_free(cluster->handover);
    intake_free(cluster->intake);
    moves_free(cluster->moves);
    members_free(cluster->members);
    socket_group_close(&cluster->asker.peering.sockets);
    free(cluster);
}

struct drain_mover cluster_mover(struct cluster *cluster)
{
    return handover_mover(cluster->handover);
}
