#pragma once

#include "gateway/http/server.h"
#include "gateway/server/access.h"
#include "gateway/server/preview_options.h"
#include "sessions/session/public.h"

/* Previews: the servers that listen in sessions' jails, as clients see them. docs/previews.md has
 * the rules. Fronts decide who may visit, and share the rest:
 *
 *   preview_address   host names
 *   preview_link      making and checking links
 *   preview_exchange  one request and its answer, from
 *   preview_request   what the server may see, and
 *   preview_response  what the client may see
 *   preview_problem   our own errors */

struct preview_address;

/* Another protocol's way of admitting visitors to the sessions that it made. */
struct preview_gate {
    /* The owner on whose behalf the request may go on, or else NULL. If it sets `*is_refused`, no
     * other credential is tried, and `*err` says why. Otherwise it may leave advice there, for a
     * visitor who has no other. */
    struct owner *(*admit)(void *context, const struct http_request *request,
                           const struct preview_address *address, bool *is_refused,
                           struct error *err);
    void *context;
};

/* What it points to outlives it, except that `server` is freed just before. */
struct previews {
    struct event_base *loop;
    struct manager *manager;
    const struct access_options *access;
    const struct preview_options *options;
    const struct http_server *server;
    struct preview_gate gate;
    LIST_HEAD(, preview_exchange) exchanges;
};

/* A request that a front has admitted. All of it is borrowed. */
struct preview_visit {
    const struct found *found;
    struct owner *caller;
    uint16_t port;
    const char *path;   /* as the server is to see it, still encoded */
    const char *prefix; /* the path route's, before `path`; NULL at the port's own host name */
    bool bears_token;   /* one of the gateway's, which the client would send on if redirected */
    int64_t link_expires_us; /* 0 unless a link admitted it */
};
