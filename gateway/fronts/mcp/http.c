#include "gateway/fronts/mcp/http.h"

#include <stdlib.h>

#include "gateway/fronts/common/event_stream.h"
#include "gateway/fronts/mcp/exchange.h"
#include "gateway/fronts/mcp/placements.h"
#include "gateway/fronts/mcp/session_choice.h"
#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/timer.h"
#include "protocol/base/utf8.h"

#define VERSION_HEADER "MCP-Protocol-Version"
#define SESSION_HEADER "Mcp-Session-Id"

enum {
    MAX_CHOICE_BYTES = 64,
    MAX_SCOPE_BYTES = 128,
};

/* One POST. Its answer is plain JSON, unless something must be sent before the response. */
struct post {
    struct mcp *mcp;
    struct owner *caller;
    struct http_request *request; /* until the head is sent */
    struct event_stream *events;  /* from then on */
    struct exchange *exchange;
    struct timer *silence;
    bool may_stream;
    bool is_stateless;
    struct uuid new_scope; /* for initialize to give out */
};

static void post_free(struct post *post)
{
    timer_free(post->silence);
    owner_release(post->caller);
    free(post);
}

/* Before the stateless revision, only a notification cancels. */
static void on_client_left(void *context)
{
    struct post *post = context;

    if (post->exchange) {
        exchange_abandon(post->exchange);
        if (post->is_stateless)
            exchange_cancel(post->exchange);
    }
    post_free(post);
}

static int64_t keepalive_ms(const struct post *post)
{
    return (int64_t)(post->mcp->options.keepalive_s * 1000);
}

static void open_events(void *context)
{
    static const struct http_stream_handlers handlers = {.on_close = on_client_left};
    struct post *post = context;

    if (post->request && post->may_stream)
        post->events = event_stream_open(post->mcp->loop, TAKE(post->request), keepalive_ms(post),
                                         &handlers, post);
}

static void notify(void *context, struct bytes message)
{
    struct post *post = context;

    open_events(post);
    if (post->events && event_stream_is_writable(post->events))
        event_stream_send(post->events, "message", 0, message);
}

/* Older clients take any status but 200 for a broken transport, and would not read the error. */
static int status_of(enum rpc_code code, bool is_stateless)
{
    return code == RPC_METHOD_NOT_FOUND && is_stateless ? 404 : 200;
}

static void finish(void *context, enum rpc_code code, struct bytes response)
{
    struct post *post = context;

    if (response.len == 0)
        open_events(post);
    if (post->events && response.len > 0)
        event_stream_send(post->events, "message", 0, response);
    if (post->events)
        event_stream_end(post->events);
    else if (response.len == 0)
        http_respond_empty(post->request, 202);
    else
        http_respond(post->request, status_of(code, post->is_stateless), HTTP_JSON_TYPE, response);
    post_free(post);
}

static bool header_says(const char *header, struct bytes value)
{
    static const char prefix[] = "=?base64?";
    static const char suffix[] = "?=";
    struct bytes text = bytes_of(header);
    AUTO_BUFFER struct buffer decoded = {0};
    AUTO_BUFFER struct buffer expected = {0};

    if (text.len >= strlen(prefix) + strlen(suffix) && bytes_starts_with(text, prefix) &&
        bytes_ends_with(text, suffix)) {
        if (!base64_decode(bytes_slice(text, strlen(prefix), text.len - strlen(suffix)), &decoded))
            return false;
        text = buffer_bytes(&decoded);
    }
    json_raw_decode(value, &expected);
    return bytes_equal(text, buffer_bytes(&expected));
}

static bool check_mirror(const struct http_request *request, const char *name, struct bytes value,
                         struct rpc_fault *fault)
{
    const char *header = http_request_header(request, name);

    if (!json_raw_is_string(value))
        return true;
    if (!header)
        return rpc_fail(fault, RPC_HEADER_MISMATCH, "the header %s is missing", name);
    return header_says(header, value) ||
           rpc_fail(fault, RPC_HEADER_MISMATCH, "the header %s does not match the body", name);
}

/* A proxy may have routed or allowed the request by its headers alone. */
static bool check_mirrors(const struct http_request *request, const struct rpc_message *message,
                          struct rpc_fault *fault)
{
    const char *subject = rpc_is_request(message, "resources/read") ? "uri" : "name";

    return check_mirror(request, "Mcp-Method", message->method, fault) &&
           check_mirror(request, "Mcp-Name", json_raw_member(message->params, subject), fault);
}

static bool choose_revision(const struct http_request *request, const struct rpc_message *message,
                            enum revision *revision, struct rpc_fault *fault)
{
    const char *header = http_request_header(request, VERSION_HEADER);

    *revision = REVISION_2025_03_26; /* the last that had no header */
    if (!check_mirror(request, VERSION_HEADER, message->version, fault))
        return false;
    if (header && !revision_parse(bytes_of(header), revision) &&
        !rpc_is_request(message, "initialize"))
        return rpc_refuse_version(fault, bytes_of(header));
    if (message->kind != RPC_REQUEST)
        return true;
    return rpc_choose_revision(message, revision, fault) &&
           (!revision_is_stateless(*revision) || check_mirrors(request, message, fault));
}

static bool read_choice(const struct http_request *request, const char *key, const char **out,
                        struct rpc_fault *fault)
{
    const char *value = http_request_query(request, key);

    *out = value && value[0] ? value : NULL;
    return !*out ||
           (strlen(value) <= MAX_CHOICE_BYTES && utf8_is_valid(bytes_of(value)) &&
            !strchr(value, '\n')) ||
           rpc_fail(fault, RPC_INVALID_REQUEST, "?%s= must be one line of UTF-8, up to %d bytes",
                    key, MAX_CHOICE_BYTES);
}

static bool read_choices(const struct http_request *request, struct mcp_client *client,
                         struct rpc_fault *fault)
{
    client->scope = http_request_header(request, SESSION_HEADER) ?: "";
    if (strlen(client->scope) > MAX_SCOPE_BYTES)
        return rpc_fail(fault, RPC_INVALID_REQUEST, SESSION_HEADER " is over %d bytes",
                        MAX_SCOPE_BYTES);
    return read_choice(request, "name", &client->name, fault) &&
           read_choice(request, "profile", &client->profile, fault) &&
           read_choice(request, "kernel", &client->kernel, fault);
}

static bool identify(struct post *post, const struct rpc_message *message,
                     struct mcp_client *client, struct rpc_fault *fault)
{
    client->caller = post->caller;
    client->takes_large_messages = true;
    client->request = post->request;
    if (!choose_revision(post->request, message, &client->revision, fault) ||
        !read_choices(post->request, client, fault))
        return false;
    if (rpc_is_request(message, "initialize")) {
        post->new_scope = uuid_new();
        client->scope = post->new_scope.text;
    } else if (revision_is_stateless(client->revision)) {
        client->scope = "";
    }
    return true;
}

static void serve(struct post *post, struct mcp_client *client, const struct rpc_message *message)
{
    static const struct outlet outlet = {notify, finish};
    const char *accept = http_request_header(post->request, "Accept");

    /* Nothing is stored until a tool needs a session, so any gateway can serve the next request. */
    if (post->new_scope.text[0])
        http_response_header(post->request, SESSION_HEADER, post->new_scope.text);
    post->is_stateless = revision_is_stateless(client->revision);
    post->may_stream = accept && strcasestr(accept, "text/event-stream");
    post->silence = timer_new(post->mcp->loop, open_events, post);
    timer_start(post->silence, keepalive_ms(post));
    post->exchange = exchange_new(post->mcp, client, message, &outlet, post);
    mcp_serve(post->exchange, client, message);
}

static void on_body(struct http_request *request, struct bytes body, void *context)
{
    struct post *post = context;
    AUTO_BUFFER struct buffer refusal = {0};
    struct mcp_client client = {0};
    struct rpc_message message;
    struct rpc_fault fault;

    if (!rpc_read(body, &message, &fault) || !identify(post, &message, &client, &fault)) {
        rpc_write_fault(&refusal, message.id, &fault);
        http_respond(request, 400, HTTP_JSON_TYPE, buffer_bytes(&refusal));
        post_free(post);
    } else if (message.kind != RPC_REQUEST) {
        mcp_take_notice(post->mcp, &client, &message);
        http_respond_empty(request, 202);
        post_free(post);
    } else {
        serve(post, &client, &message);
    }
}

static bool take_post(const struct call *call, struct error *err)
{
    struct post *post = alloc_zeroed(sizeof(*post));

    post->mcp = call->front;
    post->caller = owner_retain(call->caller);
    post->request = call->request;
    http_request_on_cancel(call->request, on_client_left, post);
    http_request_read_body(call->request, RPC_MAX_MESSAGE_BYTES, on_body, post);
    return true;
}

static bool take_delete(const struct call *call, struct error *err)
{
    struct mcp_client client = {.caller = call->caller};
    struct rpc_fault fault;

    if (!read_choices(call->request, &client, &fault))
        return error_set(err, ERROR_INVALID, "%s", fault.message);
    if (!client.scope[0]) {
        http_response_header(call->request, "Allow", "POST");
        http_respond_problem(call->request, 405, "method_not_allowed",
                             "DELETE needs the " SESSION_HEADER " that initialize gave");
        return true;
    }
    choice_leave(call->front, &client);
    http_respond_empty(call->request, 204);
    return true;
}

void mcp_http_add_routes(struct mcp *mcp, struct router *router)
{
    static const struct route routes[] = {
        {"POST", "/mcp", 0, take_post, &by_message},
        {"DELETE", "/mcp", 0, take_delete, &by_default_session},
        {0},
    };

    mcp->base_url = router_base(router);
    router_add(router, routes, mcp);
}
