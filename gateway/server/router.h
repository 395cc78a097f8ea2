#pragma once

#include <jansson.h>

#include "gateway/server/access.h"
#include "gateway/server/placement.h"
#include "protocol/base/error.h"

/* Finds the handler for a request, once its source and token have been checked. */
struct router;

enum {
    ROUTE_MAX_PARAMS = 3
};

/* What a handler is given. It lasts only for the call; the request lasts until it is answered. */
struct call {
    struct http_request *request;
    const char *params[ROUTE_MAX_PARAMS]; /* for each {name} in the pattern; owned by `request` */
    json_t *body;                         /* for ROUTE_JSON; {} if none was sent */
    void *front;
    void *subject;        /* whatever a dialect has found */
    struct owner *caller; /* NULL on public routes; retain it to keep it */

    /* What a last {name...} matched: decoded segments, joined by slashes; "" for none. */
    const char *path;
};

enum route_flags {
    ROUTE_PUBLIC = 1, /* needs no token */
    ROUTE_JSON = 2,   /* takes a JSON object, whatever its Content-Type */

    /* The same, with a body of up to 16 MiB in place of 1 MiB. */
    ROUTE_LARGE_JSON = 4,

    /* With either: its "parameters" come as a string of JSON. See base/json_exact.h. */
    ROUTE_EXACT_PARAMETERS = 64,

    ROUTE_ADMIN = 8,     /* needs an admin's token */
    ROUTE_ANY_HOST = 16, /* for probes, which call by whatever address they know */

    /* Its last {name...} may hold anything, and the call's `path` is "". */
    ROUTE_ANY_PATH = 256,
};

struct route {
    const char *method;  /* "*" for any */
    const char *pattern; /* as "/api/kernels/{id}" or "/files/{path...}" */
    unsigned flags;

    /* Answers, now or later, and returns true; or returns false, to have `err` sent. */
    bool (*handle)(const struct call *call, struct error *err);

    /* Which node of a cluster answers. NULL for the one that the request reached. */
    const struct placement *placement;
};

/* The ways of routes that belong to someone else's protocol. */
struct dialect {
    /* In place of the check of the token. It sets the call's `caller`, or else answers and returns
     * false. It runs again once a JSON body has come, since what it found may have gone. */
    bool (*admit)(struct call *call);

    /* Optional. Narrows a body to the JSON within it. */
    bool (*unwrap)(struct bytes *body, struct error *err);
};

/* `access` must outlive the router. */
struct router *router_new(const char *base_url, const struct access_options *access,
                          struct error *err);
void router_free(struct router *router);

/* `routes` is static, and ends with a zeroed entry. */
void router_add(struct router *router, const struct route *routes, void *front);
void router_add_in_dialect(struct router *router, const struct route *routes, void *front,
                           const struct dialect *dialect);

/* Gives `route` every request for which `takes` is true, ahead of all others and whatever its path.
 * Its pattern is only for the log. */
void router_add_site(struct router *router, const struct route *route, void *front,
                     const struct dialect *dialect,
                     bool (*takes)(const struct http_request *request, void *front));

/* The base URL with no slash at its end: "" or "/a/b". */
const char *router_base(const struct router *router);

/* For struct http_server_options. `context` is the router. */
void router_dispatch(struct http_request *request, void *context);

/* As access_check_source, unless the request's route takes any host. */
bool router_check_source(const struct router *router, struct http_request *request);

/* As router_dispatch, for a request that has been through that. */
void router_pass(const struct router *router, struct http_request *request);

/* That of the route which takes the request. NULL if it has none, or there is no such route. */
const struct placement *router_placement(const struct router *router, struct http_request *request);

/* For a request that has a placement, which it returns. It checks the caller as the route would,
 * and fills in a `call` that has only its request. Returns NULL if it has answered with a refusal.
 */
const struct placement *router_admit(const struct router *router, struct call *call);
