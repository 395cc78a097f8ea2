/* What in each front's requests says where they belong. Whatever is malformed goes to some node
 * all the same, to be refused in the front's own words. */

#include "gateway/cluster/routes.h"

#include <stdlib.h>

#include "gateway/cluster/holdings.h"
#include "gateway/cluster/listing.h"
#include "gateway/cluster/placement.h"
#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/mcp/resources.h"
#include "gateway/fronts/mcp/session_choice.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_check.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/utf8.h"

#define MAX_BODY_BYTES                                                                          \
    (16 * MIB)                   /* the most that any front takes; each still has its own limit \
                                  */
#define MAX_NAME_BYTES (2 * KIB) /* so that a question about one fits in a URL */

/* A request whose body says where it belongs. */
struct reading {
    struct forward forward;
    struct owner *caller;
    struct bytes object; /* the body, if it is a JSON object */
    void (*place)(struct reading *reading);
};

static struct forward forward_of(const struct call *call)
{
    return (struct forward){.cluster = call->front, .request = call->request};
}

static void reading_free(void *context)
{
    struct reading *reading = context;

    owner_release(reading->caller);
    free(reading);
}

static void on_body(struct http_request *request, struct bytes body, void *context)
{
    struct reading *reading = context;
    struct bytes text = utf8_skip_mark(body);

    http_request_on_cancel(request, NULL, NULL);
    reading->forward.has_body = true;
    reading->forward.body = body;
    if (json_check_object(text))
        reading->object = text;
    reading->place(reading);
    reading_free(reading);
}

static bool read_body(const struct call *call, void (*place)(struct reading *reading))
{
    struct reading *reading = alloc_zeroed(sizeof(*reading));

    *reading = (struct reading){
        .forward = forward_of(call), .caller = owner_retain(call->caller), .place = place};
    http_request_on_cancel(call->request, reading_free, reading);
    http_request_read_body(call->request, MAX_BODY_BYTES, on_body, reading);
    return true;
}

/* NULL unless it is a string, and not an empty one. The caller frees it. */
static char *text_of(struct bytes object, const char *key)
{
    AUTO_BUFFER struct buffer text = {0};

    if (json_raw_is_object(object))
        json_raw_decode(json_raw_member(object, key), &text);
    return text.len > 0 && text.data[0] ? buffer_take(&text) : NULL;
}

static void place_by_name(const struct forward *forward, const struct claim *claim)
{
    if (claim->name && strlen(claim->name) <= MAX_NAME_BYTES)
        place_by_claim(forward, claim);
    else
        place_anywhere(forward);
}

/* A second workspace of the same name would split its owner's files for good. */
static void place_by_workspace(const struct forward *forward, const struct owner *caller,
                               const char *name)
{
    place_by_name(forward, &(struct claim){HOLDING_WORKSPACE, caller->name, name, DOUBT_REFUSES});
}

static void place_session(struct reading *reading)
{
    AUTO_FREE char *workspace = text_of(reading->object, "workspace");
    const char *key = http_request_header(reading->forward.request, "Idempotency-Key");

    if (workspace)
        place_by_workspace(&reading->forward, reading->caller, workspace);
    else
        place_by_name(&reading->forward, &(struct claim){HOLDING_KEY, reading->caller->name, key,
                                                         DOUBT_REFUSES_IF_RETRY});
}

static void place_kernel(struct reading *reading)
{
    struct bytes env = json_raw_member(reading->object, "env");
    AUTO_FREE char *session = text_of(env, "KERNEL_SESSION_ID");
    AUTO_FREE char *workspace = text_of(env, "KERNEL_WORKSPACE");

    if (session)
        place_by_id(&reading->forward, session);
    else
        place_by_workspace(&reading->forward, reading->caller, workspace);
}

static void place_binding(struct reading *reading)
{
    AUTO_FREE char *kernel = text_of(json_raw_member(reading->object, "kernel"), "id");
    AUTO_FREE char *path = text_of(reading->object, "path")
                               ?: text_of(json_raw_member(reading->object, "notebook"), "path");

    if (kernel)
        place_by_id(&reading->forward, kernel);
    else
        place_by_name(&reading->forward, &(struct claim){HOLDING_NOTEBOOK, reading->caller->name,
                                                         path, DOUBT_IGNORED});
}

/* NULL for a client that has no default session. */
static char *default_session_key(const struct http_request *request)
{
    return choice_default_key(
        &(struct mcp_client){.scope = http_request_header(request, "Mcp-Session-Id"),
                             .name = http_request_query(request, "name"),
                             .profile = http_request_query(request, "profile"),
                             .kernel = http_request_query(request, "kernel")});
}

/* An agent must hear that its session is away, and not find itself in an empty one. */
static void place_tool_call(const struct reading *reading, struct bytes params)
{
    AUTO_FREE char *session = text_of(json_raw_member(params, "arguments"), "session");
    AUTO_FREE char *key = default_session_key(reading->forward.request);

    if (session)
        place_by_id(&reading->forward, session);
    else
        place_by_name(&reading->forward, &(struct claim){HOLDING_KEY, reading->caller->name, key,
                                                         DOUBT_REFUSES_IF_LIKELY});
}

static void place_message(struct reading *reading)
{
    struct forward *forward = &reading->forward;
    struct rpc_message message;

    if (!rpc_read(forward->body, &message, &(struct rpc_fault){0})) {
        place_here(forward);
        return;
    }

    AUTO_FREE char *uri = text_of(message.params, "uri");
    if (message.kind == RPC_REQUEST)
        forward->rpc_id = message.id;
    if (rpc_is_request(&message, "tools/call"))
        place_tool_call(reading, message.params);
    else if (uri && bytes_starts_with(bytes_of(uri), RESOURCE_PREFIX))
        place_by_id(forward, uri + strlen(RESOURCE_PREFIX));
    else if (message.kind == RPC_NOTIFICATION &&
             json_raw_says(message.method, "notifications/cancelled"))
        place_everywhere(forward);
    else
        place_here(forward);
}

static bool new_session(const struct call *call, struct error *err)
{
    return read_body(call, place_session);
}

static bool new_kernel(const struct call *call, struct error *err)
{
    return read_body(call, place_kernel);
}

static bool new_binding(const struct call *call, struct error *err)
{
    return read_body(call, place_binding);
}

static bool mcp_message(const struct call *call, struct error *err)
{
    return read_body(call, place_message);
}

static bool leave_mcp(const struct call *call, struct error *err)
{
    struct forward forward = forward_of(call);
    AUTO_FREE char *key = default_session_key(call->request);

    place_by_name(&forward, &(struct claim){HOLDING_KEY, call->caller->name, key, DOUBT_IGNORED});
    return true;
}

static bool by_id(const struct call *call, struct error *err)
{
    struct forward forward = forward_of(call);

    place_by_id(&forward, call->params[0]);
    return true;
}

static bool by_workspace(const struct call *call, struct error *err)
{
    struct forward forward = forward_of(call);

    place_by_workspace(&forward, call->caller, call->params[0]);
    return true;
}

static bool by_signature(const struct call *call, struct error *err)
{
    struct forward forward = forward_of(call);

    if (http_request_query(call->request, "signature"))
        place_by_claim(&forward,
                       &(struct claim){.about = HOLDING_SIGNATURE, .doubt = DOUBT_REFUSES});
    else
        place_here(&forward);
    return true;
}

static bool list(const struct call *call, const struct listing_form *form)
{
    struct forward forward = forward_of(call);

    listing_start(&forward, form);
    return true;
}

static bool list_all(const struct call *call, struct error *err)
{
    static const struct listing_form form = {0};

    return list(call, &form);
}

static bool add_up_status(const struct call *call, struct error *err)
{
    static const struct listing_form form = {.is_status = true};

    return list(call, &form);
}

static bool list_sessions(const struct call *call, struct error *err)
{
    static const struct listing_form form = {
        .items = "sessions", .cursor = "after", .default_page = DEFAULT_PAGE, .max_page = MAX_PAGE};

    return list(call, &form);
}

static bool list_workspaces(const struct call *call, struct error *err)
{
    static const struct listing_form form = {.items = "workspaces",
                                             .cursor = "after",
                                             .default_page = DEFAULT_FILE_PAGE,
                                             .max_page = MAX_FILE_PAGE};

    return list(call, &form);
}

static bool list_sandboxes(const struct call *call, struct error *err)
{
    static const struct listing_form form = {.cursor = "nextToken",
                                             .default_page = DEFAULT_PAGE,
                                             .max_page = MAX_PAGE,
                                             .next_header = "X-Next-Token"};

    return list(call, &form);
}

static const struct route routes[] = {
    {"*", "/v1/sessions/{id}/{rest...}", 0, by_id},
    {"*", "/v1/workspaces/{name}/{rest...}", 0, by_workspace},
    {"POST", "/v1/sessions", 0, new_session},
    {"POST", "/v1/execute", 0, new_session},
    {"GET", "/v1/sessions", 0, list_sessions},
    {"GET", "/v1/workspaces", 0, list_workspaces},
    {"*", "/api/kernels/{id}/{rest...}", 0, by_id},
    {"*", "/api/sessions/{id}", 0, by_id},
    {"POST", "/api/kernels", 0, new_kernel},
    {"POST", "/api/sessions", 0, new_binding},
    {"GET", "/api/kernels", 0, list_all},
    {"GET", "/api/sessions", 0, list_all},
    {"GET", "/api/status", 0, add_up_status},
    {"POST", "/mcp", 0, mcp_message},
    {"DELETE", "/mcp", 0, leave_mcp},
    {"*", "/files", ROUTE_PUBLIC, by_signature},
    {0},
};

static const struct route e2b_routes[] = {
    {"*", "/sandboxes/{id}/{rest...}", 0, by_id}, {"*", "/v2/sandboxes/{id}/{rest...}", 0, by_id},
    {"POST", "/sandboxes", 0, new_session},       {"POST", "/v2/sandboxes", 0, new_session},
    {"GET", "/v2/sandboxes", 0, list_sandboxes},  {0},
};

static bool admit_as_e2b(struct call *call)
{
    const struct cluster *cluster = call->front;
    struct call own = {.request = call->request, .front = cluster->setting.e2b};

    if (!e2b_control.admit(&own))
        return false;
    call->caller = own.caller;
    return true;
}

void cluster_add_routes(struct cluster *cluster)
{
    static const struct dialect e2b = {.admit = admit_as_e2b};

    router_add(cluster->routes, routes, cluster);
    router_add_in_dialect(cluster->routes, e2b_routes, cluster, &e2b);
}
