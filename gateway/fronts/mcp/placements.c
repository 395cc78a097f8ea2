#include "gateway/fronts/mcp/placements.h"

#include "gateway/fronts/mcp/resources.h"
#include "gateway/fronts/mcp/session_choice.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"

static struct destination default_session(const struct http_request *request, enum doubt doubt)
{
    AUTO_FREE char *key = choice_default_key(
        &(struct mcp_client){.scope = http_request_header(request, "Mcp-Session-Id"),
                             .name = http_request_query(request, "name"),
                             .profile = http_request_query(request, "profile"),
                             .kernel = http_request_query(request, "kernel")});

    return destination_of_name(HOLDING_KEY, key, doubt);
}

/* An agent must hear that its session is away, and not find itself in an empty one. */
static struct destination locate_tool_call(const struct call *call, struct bytes params)
{
    AUTO_FREE char *session = placement_text(json_raw_member(params, "arguments"), "session");

    return session ? destination_of_id(session)
                   : default_session(call->request, DOUBT_REFUSES_IF_LIKELY);
}

static struct destination locate_message(const struct call *call, struct bytes body)
{
    struct destination destination = {.kind = DESTINATION_HERE};
    struct rpc_message message;

    if (!rpc_read(body, &message, &(struct rpc_fault){0}))
        return destination;

    AUTO_FREE char *uri = placement_text(message.params, "uri");
    if (rpc_is_request(&message, "tools/call"))
        destination = locate_tool_call(call, message.params);
    else if (uri && bytes_starts_with(bytes_of(uri), RESOURCE_PREFIX))
        destination = destination_of_id(uri + strlen(RESOURCE_PREFIX));
    else if (message.kind == RPC_NOTIFICATION &&
             json_raw_says(message.method, "notifications/cancelled"))
        destination.kind = DESTINATION_EVERY_NODE;
    if (message.kind == RPC_REQUEST)
        destination.rpc_id = message.id;
    return destination;
}

static struct destination locate_default_session(const struct call *call, struct bytes body)
{
    return default_session(call->request, DOUBT_IGNORED);
}

const struct placement by_message = {.locate = locate_message, .reads_body = true};
const struct placement by_default_session = {.locate = locate_default_session};
