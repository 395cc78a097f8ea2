#pragma once

#include "gateway/cluster/reply.h"
#include "gateway/http/server.h"
#include "gateway/http/socket.h"
#include "protocol/egress/target.h"

/* What all peers share. It must outlive them. */
struct peering {
    struct event_base *loop;
    struct socket_group sockets;
    struct http_server *own_server;
    int64_t timeout_ms;
};

/* The connections to one node, which are kept for further requests. */
struct peer;

/* With NULL for `address`, it is this node, reached through a socket pair. */
struct peer *peer_new(struct peering *peering, const struct egress_target *address);

/* Its hops fail. */
void peer_free(struct peer *peer);
void peer_cut(struct peer *peer, const char *why);

/* Closes the spare connections that the node might soon close itself. Call it every few seconds. */
void peer_sweep(struct peer *peer);

/* One request to a peer, and its answer. */
struct hop;

/* `on_change` runs from the loop when there may be more to read, room to write, or a failure. It
 * may free the hop. */
struct hop *hop_new(struct peer *peer, const char *method, void (*on_change)(void *context),
                    void *context);

/* The node sees a client leave, unless the request and the answer were both complete. */
void hop_free(struct hop *hop);

/* Queues a copy, which leaves at hop_flush. `is_all` says that the request is complete. */
void hop_write(struct hop *hop, struct bytes bytes);
void hop_flush(struct hop *hop, bool is_all);
bool hop_is_writable(const struct hop *hop);

/* Parses what has arrived, up to the next step, appending to `body`. Not to call it is to slow the
 * node down. */
enum http_parse_step hop_read(struct hop *hop, struct buffer *body);
const struct reply *hop_reply(const struct hop *hop);

/* NULL until it has failed. */
const char *hop_failure(const struct hop *hop);

/* Whether the node may have seen the request. */
bool hop_was_sent(const struct hop *hop);

/* After a 101, to read and write, until the hop fails or is freed; NULL once it has failed. */
struct socket *hop_socket(const struct hop *hop);

/* Replaces the callback. */
void hop_redirect(struct hop *hop, void (*on_change)(void *context), void *context);
