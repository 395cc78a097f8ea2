#pragma once

#include "gateway/cluster/cluster.h"
#include "gateway/cluster/members.h"
#include "gateway/cluster/outbound.h"

struct cluster {
    struct cluster_setting setting;
    uint32_t tag;
    struct uuid instance;
    struct asker asker;
    struct members *members;
    struct moves *moves;
    struct handover *handover;
    struct intake *intake;
    struct token_sync *token_sync;
    size_t followers; /* requests under way that were passed on after what has moved */
};

/* A client's request on its way to a node. Whoever is given one takes over the request, and its
 * bytes last as long as the request. */
struct forward {
    struct cluster *cluster;
    struct http_request *request;
    bool has_body; /* it has been read, to find the way */
    struct bytes body;
    struct bytes rpc_id; /* for a request of MCP's, whose errors must be JSON-RPC */
    struct outbound_route route;
    bool may_follow; /* it is for an id or a name, which may leave the node that it is sent to */

    /* Optional. Takes the forward back, untouched, if its last node could not be connected to. */
    void (*on_unreachable)(const struct forward *forward, uint32_t tag);
};

#define FORWARD_AWAY_REASON "node_unavailable"

/* Answers that a node is away. */
void forward_refuse(const struct forward *forward, const char *format, ...) PRINTF_LIKE(2);
void forward_refuse_for(const struct forward *forward, const char *node, const char *trouble);

/* Runs `proceed` once the nodes have been asked afresh, unless the client leaves first. It is
 * given a copy of the `size` bytes at `detail`. */
void forward_await_members(const struct forward *forward,
                           void (*proceed)(const struct forward *forward, const void *detail),
                           const void *detail, size_t size);

/* The same, after a delay, and with no detail. */
void forward_await_time(const struct forward *forward, int64_t delay_ms,
                        void (*proceed)(const struct forward *forward, const void *detail));
