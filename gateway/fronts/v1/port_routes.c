/* The servers in a session's jail: listing them, links to them, and the path route. */

#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/common/preview_address.h"
#include "gateway/fronts/common/preview_exchange.h"
#include "gateway/fronts/common/preview_link.h"
#include "gateway/fronts/common/preview_problem.h"
#include "gateway/fronts/common/preview_request.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

static struct previews *previews_of(const struct call *call)
{
    const struct v1 *v1 = call->front;

    return v1->options->previews;
}

static bool answer_ports(const struct call *call, const struct outcome *outcome, struct error *err)
{
    json_t *models = json_array();

    for (size_t i = 0; i < json_array_size(outcome->ports); i++)
        json_array_append_new(models, json_pack("{sO}", "port", json_array_get(outcome->ports, i)));
    http_respond_json(call->request, 200, json_pack("{so}", "ports", models));
    return true;
}

static bool list_ports(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};

    return v1_find(call, &found, err) &&
           later_answer(call, ops_list_ports(v1->manager, call->caller, &found, err),
                        (struct later){.answer = answer_ports});
}

static json_t *make_link(const struct call *call, struct preview_wish wish, struct error *err)
{
    json_t *link = preview_link_new(previews_of(call), call->request, call->caller, call->params[0],
                                    wish, err);

    if (link)
        http_response_header(call->request, "Cache-Control", "no-store");
    return link;
}

static bool create_link(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"port", "expires_s", "path", NULL};
    struct preview_wish wish = {0};
    json_t *link = NULL;

    if (!json_field_only(call->body, keys, err) || !json_field_require(call->body, "port", err) ||
        !json_field_integer(call->body, "port", 1, UINT16_MAX, &wish.port, err) ||
        !json_field_integer(call->body, "expires_s", 1, LINK_LONGEST_EXPIRY_S, &wish.expires_s,
                            err) ||
        !json_field_string(call->body, "path", &wish.path, err) ||
        !(link = make_link(call, wish, err)))
        return false;
    http_respond_json(call->request, 201, link);
    return true;
}

static bool revoke_links(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};

    if (!v1_find(call, &found, err) || !ops_revoke_ports(v1->manager, call->caller, &found, err))
        return false;
    preview_exchanges_revoke(previews_of(call), found.record->id.text);
    http_respond_empty(call->request, 204);
    return true;
}

/* What follows as many segments as `prefix` has, as it was sent. */
static const char *path_after(const char *path, const char *prefix)
{
    for (const char *slash = prefix; slash; slash = strchr(slash + 1, '/')) {
        path += strspn(path, "/");
        path += strcspn(path, "/");
    }
    return *path ? path : "/";
}

/* A browser cannot add a header as it navigates. */
static bool is_browsing(const struct http_request *request)
{
    return preview_is_navigation(request) && (http_request_header(request, "Sec-Fetch-Mode") ||
                                              !http_request_header(request, "Authorization"));
}

/* A page cannot be shown here: it would have the gateway's origin, and the token in its address. */
static bool redirect_to_link(const struct call *call, const struct preview_visit *visit,
                             struct error *err)
{
    AUTO_FREE char *target =
        preview_request_target(previews_of(call), http_request_head(call->request), visit);
    AUTO_JSON json_t *link =
        make_link(call, (struct preview_wish){.port = visit->port, .path = target}, err);

    if (!link)
        return false;
    http_response_header(call->request, "Location",
                         json_string_value(json_object_get(link, "url")));
    http_respond_empty(call->request, 303);
    return true;
}

/* To the console's own policy, a script from this route would pass for one of the gateway's. */
static bool check_purpose(const struct http_request *request, struct error *err)
{
    const char *purpose = http_request_header(request, "Sec-Fetch-Dest") ?: "";

    return (!strstr(purpose, "script") && !strstr(purpose, "work") && !strstr(purpose, "style")) ||
           error_set(err, ERROR_FORBIDDEN,
                     "a page cannot load code from this route: open the port by a link");
}

static bool visit_port(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};
    uint16_t port = preview_parse_port(bytes_of(call->params[1]));

    preview_problem_use(call->request);
    if (!v1_find(call, &found, err) || !check_purpose(call->request, err))
        return false;
    if (port == 0)
        return error_set(err, ERROR_INVALID, "a port is a number from 1 to 65535");

    AUTO_FREE char *prefix =
        alloc_format("%s/%s/ports/%u", v1->sessions_url, found.record->id.text, port);
    struct preview_visit visit = {.found = &found,
                                  .caller = call->caller,
                                  .port = port,
                                  .path = path_after(http_request_path(call->request), prefix),
                                  .prefix = prefix,
                                  .bears_token = true};
    return is_browsing(call->request)
               ? redirect_to_link(call, &visit, err)
               : preview_exchange_start(previews_of(call), call->request, &visit, err);
}

const struct route v1_port_routes[] = {
    {"GET", "/v1/sessions/{id}/ports", 0, list_ports, &by_id},
    {"*", "/v1/sessions/{id}/ports/{port}/{path...}", ROUTE_ANY_PATH, visit_port, &by_id},
    {"POST", "/v1/sessions/{id}/previews", ROUTE_JSON, create_link, &by_id},
    {"DELETE", "/v1/sessions/{id}/previews", 0, revoke_links, &by_id},
    {0},
};
