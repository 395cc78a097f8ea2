#pragma once

#include "gateway/fronts/mcp/answer.h"
#include "gateway/fronts/mcp/front.h"
#include "gateway/server/version.h"
#include "protocol/base/members.h"

#define MCP_SERVER_INFO MEMBER_TEXT("name", "cellblock"), MEMBER_TEXT("version", CELLBLOCK_VERSION)

/* How a transport takes what is sent for one request. Each message is one line of JSON. */
struct outlet {
    /* Progress, which may be dropped. */
    void (*notify)(void *context, struct bytes message);

    /* The exchange is gone. `response` is empty if the request was cancelled. */
    void (*finish)(void *context, enum rpc_code code, struct bytes response);
};

/* What a request is waiting for. Only `clear` is required. */
struct work_class {
    /* Appends any news since it was last asked, in a few words. */
    void (*describe)(void *work, struct buffer *news);

    /* The wait is over; see exchange_limit_wait. */
    void (*expire)(void *work);

    /* The client has withdrawn the request. It must not respond, and `clear` follows. */
    void (*cancel)(void *work);
    void (*clear)(void *work);
};

/* One request, from its arrival until it is responded to, refused or cancelled, which frees it. */
struct exchange {
    struct mcp *mcp;
    struct owner *caller;
    enum revision revision;
    struct answer answer; /* for a tool */

    /* The rest is private. */
    LIST_ENTRY(exchange) entry;
    char *scope;
    struct buffer id;
    const struct outlet *outlet;
    void *context;
    const struct work_class *class;
    void *work;
    struct timer *patience;
    struct buffer progress_token;
    struct timer *pulse;
    int64_t began_ms;
    int64_t told_ms;
    int64_t told_count;
};

/* What a method or a tool is given. Only `mcp` and `exchange` outlast the call. */
struct mcp_call {
    struct mcp *mcp;
    struct exchange *exchange;
    const struct mcp_client *client;
    struct bytes params; /* raw JSON: a method's parameters, or a tool's arguments */
    json_t *arguments;   /* a tool's, parsed */
};

/* `outlet` is static. */
struct exchange *exchange_new(struct mcp *mcp, const struct mcp_client *client,
                              const struct rpc_message *request, const struct outlet *outlet,
                              void *context);

/* NULL if the client has no such request under way. */
struct exchange *exchange_find(const struct mcp *mcp, const struct mcp_client *client,
                               struct bytes id);
size_t exchange_count(const struct mcp *mcp, const struct owner *caller);

/* Returns `size` zeroed bytes, which the exchange owns. Earlier work is cleared and freed, and its
 * limit forgotten. */
void *exchange_begin_work(struct exchange *exchange, const struct work_class *class, size_t size);
void exchange_limit_wait(struct exchange *exchange, double wait_s);

/* `result` is an object that is still open. */
void exchange_respond(struct exchange *exchange, struct buffer *result);

enum caching {
    CACHE_FOR_ALL,
    CACHE_NEVER,
};

/* For a list or a resource. */
void exchange_respond_cacheable(struct exchange *exchange, struct buffer *result,
                                enum caching caching);

void exchange_refuse(struct exchange *exchange, const struct rpc_fault *fault);
void exchange_cancel(struct exchange *exchange);

/* The transport has gone, but the work goes on, and can still be cancelled. */
void exchange_abandon(struct exchange *exchange);
