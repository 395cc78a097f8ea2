#include "gateway/fronts/mcp/front.h"

#include <stdlib.h>

#include "gateway/fronts/mcp/exchange.h"
#include "gateway/fronts/mcp/instructions.h"
#include "gateway/fronts/mcp/resources.h"
#include "gateway/fronts/mcp/tools.h"
#include "protocol/base/alloc.h"
#include "protocol/base/members.h"

#define CAPABILITIES JSON_TEXT({"tools":{},"resources":{}})

struct mcp *mcp_front_new(struct event_base *loop, struct manager *manager,
                          const struct mcp_options *options)
{
    struct mcp *mcp = alloc_zeroed(sizeof(*mcp));

    mcp->loop = loop;
    mcp->manager = manager;
    mcp->store = manager_store(manager);
    mcp->options = *options;
    return mcp;
}

void mcp_front_free(struct mcp *mcp)
{
    struct rpc_fault fault;

    if (!mcp)
        return;
    rpc_fail(&fault, RPC_INTERNAL_ERROR, "cellblock is shutting down");
    while (!LIST_EMPTY(&mcp->exchanges))
        exchange_refuse(LIST_FIRST(&mcp->exchanges), &fault);
    free(mcp);
}

static void add_description(const struct mcp_call *call, struct buffer *result)
{
    AUTO_BUFFER struct buffer text = {0};

    instructions_write(call->mcp, call->client, &text);
    members_add(result, "capabilities", BYTES(CAPABILITIES));
    members_add_key(result, "instructions");
    json_raw_add_string(result, buffer_bytes(&text));
}

static bool initialize(const struct mcp_call *call, struct rpc_fault *fault)
{
    AUTO_BUFFER struct buffer result = {0};

    MEMBERS_OPEN(&result, MEMBER_TEXT("protocolVersion", revision_name(call->client->revision)),
                 MEMBER_OBJECT("serverInfo", MCP_SERVER_INFO));
    add_description(call, &result);
    exchange_respond(call->exchange, &result);
    return true;
}

static bool discover(const struct mcp_call *call, struct rpc_fault *fault)
{
    AUTO_BUFFER struct buffer result = {0};

    buffer_add(&result, "{");
    members_add_key(&result, "supportedVersions");
    revision_write_all(&result);
    add_description(call, &result);
    exchange_respond_cacheable(call->exchange, &result, CACHE_NEVER); /* it tells of a profile */
    return true;
}

static bool ping(const struct mcp_call *call, struct rpc_fault *fault)
{
    AUTO_BUFFER struct buffer result = {0};

    buffer_add(&result, "{");
    exchange_respond(call->exchange, &result);
    return true;
}

/* Each responds, now or later, and returns true; or returns false, to have `fault` sent. */
static const struct method {
    const char *name;
    bool (*serve)(const struct mcp_call *call, struct rpc_fault *fault);
} methods[] = {
    {"tools/call", tools_call},
    {"tools/list", tools_list},
    {"initialize", initialize},
    {"server/discover", discover},
    {"ping", ping},
    {"resources/list", resources_list},
    {"resources/templates/list", resources_list_templates},
    {"resources/read", resources_read},
};

static bool dispatch(const struct mcp_call *call, const struct rpc_message *request,
                     struct rpc_fault *fault)
{
    for (size_t i = 0; i < ARRAY_LEN(methods); i++) {
        if (rpc_is_request(request, methods[i].name))
            return methods[i].serve(call, fault);
    }
    return rpc_fail(fault, RPC_METHOD_NOT_FOUND, "there is no method %.*s",
                    members_quote_len(request->method), request->method.data);
}

void mcp_serve(struct exchange *exchange, const struct mcp_client *client,
               const struct rpc_message *request)
{
    struct mcp_call call = {
        .mcp = exchange->mcp, .exchange = exchange, .client = client, .params = request->params};
    struct rpc_fault fault;

    if (!dispatch(&call, request, &fault))
        exchange_refuse(exchange, &fault);
}

void mcp_take_notice(struct mcp *mcp, const struct mcp_client *client,
                     const struct rpc_message *message)
{
    struct bytes id = json_raw_member(message->params, "requestId");
    struct exchange *exchange = json_raw_says(message->method, "notifications/cancelled")
                                    ? exchange_find(mcp, client, id)
                                    : NULL;

    if (exchange)
        exchange_cancel(exchange);
}
