#include "gateway/server/admin_routes.h"

#include <stdlib.h>

#include "gateway/http/response.h"
#include "gateway/server/drain.h"
#include "gateway/server/metrics.h"
#include "gateway/server/node_routes.h"
#include "gateway/server/token_routes.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"

enum {
    DEFAULT_MOVE_WAIT_S = 300,
    MAX_MOVE_WAIT_S = 7 * 86400,
};

static bool answer_probe(const struct call *call, const char *status)
{
    http_response_header(call->request, "Cache-Control", "no-store");
    http_respond_json(call->request, 200, json_pack("{ss}", "status", status));
    return true;
}

/* It asks nothing of the disk: whoever restarts a gateway for failing this must have cause. */
static bool check_health(const struct call *call, struct error *err)
{
    return answer_probe(call, "ok");
}

static bool check_readiness(const struct call *call, struct error *err)
{
    const struct operations *operations = call->front;
    const struct manager *manager = operations->runtime->manager;

    if (manager_is_ready(manager, err))
        return answer_probe(call, "ready");
    http_respond_problem(call->request, 503,
                         manager_is_draining(manager) ? "draining" : "unavailable", "%s",
                         err->message);
    return true;
}

static bool get_metrics(const struct call *call, struct error *err)
{
    const struct operations *operations = call->front;
    AUTO_BUFFER struct buffer text = {0};

    if (access_check_monitor(&operations->runtime->config->access, call->request)) {
        metrics_write(operations, &text);
        http_respond(call->request, 200, METRICS_TYPE, buffer_bytes(&text));
    }
    return true;
}

static bool get_drain(const struct call *call, struct error *err)
{
    const struct operations *operations = call->front;

    if (!node_check_choice(call, err))
        return false;
    http_respond_json(call->request, 200, drain_model(operations->drain));
    return true;
}

static bool begin_drain(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"exit", "move", "wait_s", NULL};
    const struct operations *operations = call->front;
    bool then_exit = false;
    bool moves = false;
    double wait_s = DEFAULT_MOVE_WAIT_S;

    if (!node_check_choice(call, err) || !json_field_only(call->body, keys, err) ||
        !json_field_bool(call->body, "exit", &then_exit, err) ||
        !json_field_bool(call->body, "move", &moves, err) ||
        !json_field_number(call->body, "wait_s", 0, MAX_MOVE_WAIT_S, &wait_s, err) ||
        (moves && !drain_can_move(operations->drain, err)))
        return false;
    drain_begin(operations->drain, then_exit, call->caller->name);
    if (moves)
        drain_move(operations->drain, wait_s);
    return get_drain(call, err);
}

static bool end_drain(const struct call *call, struct error *err)
{
    const struct operations *operations = call->front;

    if (!node_check_choice(call, err))
        return false;
    drain_end(operations->drain, call->caller->name);
    return get_drain(call, err);
}

static const struct route routes[] = {
    {"GET", "/healthz", ROUTE_PUBLIC | ROUTE_ANY_HOST, check_health, NULL},
    {"GET", "/readyz", ROUTE_PUBLIC | ROUTE_ANY_HOST, check_readiness, NULL},
    {"GET", "/metrics", ROUTE_PUBLIC | ROUTE_ANY_HOST, get_metrics, NULL},
    {"GET", "/v1/drain", ROUTE_ADMIN, get_drain, &by_node},
    {"PUT", "/v1/drain", ROUTE_ADMIN | ROUTE_JSON, begin_drain, &by_node},
    {"DELETE", "/v1/drain", ROUTE_ADMIN, end_drain, &by_node},
    {0},
};

struct operations *operations_front_new(struct runtime *runtime,
                                        const struct config_sources *sources,
                                        struct issued_tokens *tokens, struct http_server *server,
                                        struct router *router)
{
    struct operations *operations = alloc_zeroed(sizeof(*operations));

    operations->runtime = runtime;
    operations->drain = drain_new(runtime);
    operations->reloader = (struct reloader){
        .runtime = runtime, .sources = sources, .server = server, .tokens = tokens};
    operations->tokens = tokens;
    issued_tokens_set_server(tokens, server);
    operations->started_us = clock_wall_us();
    runtime_on_hangup(runtime, reload, &operations->reloader);
    router_add(router, routes, operations);
    router_add(router, token_routes, operations);
    router_add(router, node_routes, operations);
    if (!runtime->config->cluster.has_peers)
        router_add(router, lone_node_routes, operations);
    return operations;
}

void operations_front_free(struct operations *operations)
{
    if (!operations)
        return;
    runtime_on_hangup(operations->runtime, runtime_stop, operations->runtime);
    drain_free(operations->drain);
    free(operations);
}
