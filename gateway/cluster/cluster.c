#include "gateway/cluster/cluster.h"

#include <stdio.h>
#include <stdlib.h>

#include "gateway/cluster/dispatch.h"
#include "gateway/cluster/handover.h"
#include "gateway/cluster/holdings.h"
#include "gateway/cluster/intake.h"
#include "gateway/cluster/outbound.h"
#include "gateway/cluster/placement.h"
#include "gateway/cluster/token_sync.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"

enum {
    TOKENS_WAIT_MS = 20
};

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
                            .is_draining = manager_is_draining(node->manager),
                            .tokens = issued_tokens_summary(node->tokens),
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

    return json_pack(
        "{ss? so? so? sb sb sb sb so? so? ss?}", "name", member->is_named ? member->label : NULL,
        "tag", member->is_named ? json_sprintf("%08x", member->tag) : NULL, "address",
        member->address.port
            ? json_sprintf("%s:%u", member->address.host.text, member->address.port)
            : NULL,
        "listed", member->is_listed, "answers", answers, "has_room",
        answers && member->report.has_room, "draining", answers && member->report.is_draining,
        "sessions", answers ? json_integer(member->report.sessions) : NULL, "max_sessions",
        answers ? json_integer(member->report.max_sessions) : NULL, "trouble",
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

/* A token may have been revoked while this node was away. Probes and other nodes use none. */
static bool must_await_tokens(const struct cluster *cluster, const struct http_request *request)
{
    if (token_sync_is_settled(cluster->token_sync))
        return false;

    const char *path = http_request_path(request);
    const char *base = router_base(cluster->setting.router);
    const char *route = bytes_starts_with(bytes_of(path), base) ? path + strlen(base) : "";

    return strcmp(route, QUESTION_PATH) != 0 && strcmp(route, TOKEN_SYNC_PATH) != 0 &&
           strcmp(route, "/healthz") != 0;
}

static void on_request(struct http_request *request, void *context);

static void try_again(const struct forward *forward, const void *unused)
{
    on_request(forward->request, forward->cluster);
}

static void on_request(struct http_request *request, void *context)
{
    struct cluster *cluster = context;
    struct forward forward = {.cluster = cluster, .request = request};
    const char *hop = http_request_header(request, OUTBOUND_HOP_HEADER);
    uint32_t tag;

    if (must_await_tokens(cluster, request)) {
        forward_await_time(&forward, TOKENS_WAIT_MS, try_again);
        return;
    }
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
        {"POST", TOKEN_SYNC_PATH, ROUTE_PUBLIC, token_sync_receive, NULL},
        {"GET", "/v1/nodes", ROUTE_ADMIN, list_nodes, NULL},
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
    cluster->token_sync = token_sync_new(cluster);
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
    token_sync_free(cluster->token_sync);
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

struct token_spreader cluster_spreader(struct cluster *cluster)
{
    return (struct token_spreader){token_sync_spread, cluster->token_sync};
}
