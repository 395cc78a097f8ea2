#include "gateway/fronts/preview/front.h"

#include <inttypes.h>
#include <stdlib.h>

#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/common/preview_exchange.h"
#include "gateway/fronts/common/preview_link.h"
#include "gateway/fronts/common/preview_problem.h"
#include "gateway/fronts/common/preview_request.h"
#include "gateway/fronts/preview/admission.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"

struct preview_front {
    struct previews *previews;

    /* Holds the connections whose credentials another node has to judge. With no tag, they would
     * be the first that a busy server closes. It has no token, and no rights. */
    struct owner *visitors;
};

static bool read_address(const struct preview_front *front, const struct http_request *request,
                         struct preview_address *address)
{
    return preview_address_parse(front->previews->options, http_request_header(request, "Host"),
                                 address);
}

/* A frame on another site is given only a partitioned cookie, which must be Secure. A browser says
 * that it is a frame only where it would take such a cookie. */
static void set_cookie(const struct previews *previews, struct http_request *request,
                       const char *grant, int64_t expires_us)
{
    bool is_https = previews->options->is_https;
    bool is_framed = strcmp(http_request_header(request, "Sec-Fetch-Dest") ?: "", "iframe") == 0;
    AUTO_FREE char *cookie =
        alloc_format("%s" PREVIEW_GRANT_NAME "=%s; Path=/; Max-Age=%" PRId64 "; HttpOnly; %s%s",
                     is_https ? "__Host-" : "", grant, (expires_us - clock_wall_us()) / 1000000 + 1,
                     is_framed ? "SameSite=None; Partitioned" : "SameSite=Lax",
                     is_framed || is_https ? "; Secure" : "");

    http_response_header(request, "Set-Cookie", cookie);
}

/* The grant moves from the address bar, where the page's scripts could read it, into a cookie. */
static void redirect(const struct previews *previews, struct http_request *request,
                     const struct preview_address *address, const struct preview_visit *visit)
{
    AUTO_FREE char *origin = preview_origin(previews, request, address);
    AUTO_FREE char *target = preview_request_target(previews, http_request_head(request), visit);
    AUTO_FREE char *url = alloc_format("%s%s", origin, target);

    http_response_header(request, "Location", url);
    http_response_header(request, "Cache-Control", "no-store");
    http_respond_empty(request, 303);
}

static bool serve(const struct call *call, struct error *err)
{
    const struct preview_front *front = call->front;
    struct previews *previews = front->previews;
    struct http_request *request = call->request;
    AUTO_FOUND struct found found = {0};
    struct preview_address address;
    struct admission admission;

    read_address(front, request, &address);
    if (!admission_decide(previews, request, &address, &admission) ||
        !http_request_tag_connection(request, admission.caller))
        return true;
    if (!ops_find(previews->manager, admission.caller, address.id.text, &found, err))
        return false;

    struct preview_visit visit = {.found = &found,
                                  .caller = admission.caller,
                                  .port = address.port,
                                  .path = http_request_path(request),
                                  .bears_token = admission.bears_token,
                                  .link_expires_us = admission.link_expires_us};
    if (admission.grant_in_url)
        set_cookie(previews, request, admission.grant_in_url, admission.link_expires_us);
    if (!admission.grant_in_url || !preview_is_navigation(request) ||
        strcmp(http_request_method(request), "GET") != 0)
        return preview_exchange_start(previews, request, &visit, err);
    redirect(previews, request, &address, &visit);
    return true;
}

static struct destination locate(const struct call *call, struct bytes body)
{
    struct preview_address address;

    read_address(call->front, call->request, &address);
    return destination_of_id(address.id.text);
}

static bool admit_for_now(struct call *call)
{
    const struct preview_front *front = call->front;

    preview_problem_use(call->request);
    call->caller = front->visitors;
    return true;
}

static bool takes(const struct http_request *request, void *front)
{
    return read_address(front, request, &(struct preview_address){0});
}

struct preview_front *preview_front_new(struct previews *previews, struct router *router)
{
    static const struct placement by_host = {.locate = locate};
    static const struct route route = {"*", "a preview", ROUTE_ANY_HOST | ROUTE_ANY_PATH, serve,
                                       &by_host};
    static const struct dialect dialect = {.admit = admit_for_now};
    struct preview_front *front = alloc_zeroed(sizeof(*front));

    *front = (struct preview_front){previews, owner_new("(visitors)", false)};
    router_add_site(router, &route, front, &dialect, takes);
    return front;
}

void preview_front_free(struct preview_front *front)
{
    if (!front)
        return;
    owner_release(front->visitors);
    free(front);
}
