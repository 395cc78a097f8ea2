#pragma once

#include <sys/queue.h>

#include "gateway/fronts/mcp/rpc.h"
#include "sessions/session/public.h"

struct http_request;
struct previews;

struct mcp_options {
    const struct profiles *profiles;
    const char *default_kernel; /* may be NULL */
    double keepalive_s;         /* the longest silence within an answer over HTTP */
    bool may_apply;             /* an admin's agent may write a cow mount's changes to the host */

    /* For links. `open_previews` is optional, and runs before each link to a port is made. */
    struct previews *previews;
    bool (*open_previews)(struct previews *previews, struct error *err);

    /* For a client on this host, which has the gateway to itself. Its sessions are never culled for
     * being idle, and it is told where their files are, and that they stay for `retention_s`. */
    bool is_local;
    double retention_s;
};

/* The Model Context Protocol, which docs/mcp.md describes. http.h and stdio.h carry it. */
struct mcp {
    struct event_base *loop;
    struct manager *manager;
    struct store *store;
    struct mcp_options options;
    const char *base_url; /* of the gateway's routes; NULL without HTTP */
    LIST_HEAD(, exchange) exchanges;
};

/* Everything given, and all that `options` points to, must outlive it. */
struct mcp *mcp_front_new(struct event_base *loop, struct manager *manager,
                          const struct mcp_options *options);

/* Answers the requests that are left with an error, so their transports must still be there. */
void mcp_front_free(struct mcp *mcp);

/* What a transport knows of whoever sent a message. */
struct mcp_client {
    struct owner *caller;
    const char *scope; /* tells it from the caller's other clients; empty if nothing does */
    enum revision revision;
    bool takes_large_messages;
    const struct http_request *request; /* NULL on stdio, and once a tool has had to wait */

    /* With `scope`, these pick its default session. Each may be NULL. */
    const char *name;
    const char *profile;
    const char *kernel;
};

/* Serves the request of a new exchange, which may be over before this returns. */
void mcp_serve(struct exchange *exchange, const struct mcp_client *client,
               const struct rpc_message *request);

/* Acts on a message that gets no response. */
void mcp_take_notice(struct mcp *mcp, const struct mcp_client *client,
                     const struct rpc_message *message);
