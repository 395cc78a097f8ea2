#pragma once

#include "gateway/http/server.h"
#include "gateway/server/admin_routes.h"
#include "gateway/server/cluster_options.h"
#include "gateway/server/drain.h"
#include "gateway/server/router.h"
#include "sessions/session/public.h"

/* Makes this gateway one node of several: see docs/cluster.md. It stands between the server and
 * the fronts, and sends each request to the node that should answer it. */
struct cluster;

/* All of it must outlive the cluster, except that `server` is freed just before it. */
struct cluster_setting {
    struct event_base *loop;
    const struct cluster_options *options;
    const struct access_options *access;
    struct manager *manager;
    int64_t max_sessions;
    const struct retention_limits *retention;
    struct http_server *server;
    struct router *router;
    struct issued_tokens *tokens;
    struct registry *jupyter;
    struct e2b *e2b;
};

struct cluster *cluster_new(const struct cluster_setting *setting, struct error *err);
void cluster_free(struct cluster *cluster);

struct drain_mover cluster_mover(struct cluster *cluster);
struct token_spreader cluster_spreader(struct cluster *cluster);
