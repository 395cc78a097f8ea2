#include "gateway/e2b/network.h"

#include <stdlib.h>

#include "gateway/e2b/lease.h"
#include "gateway/e2b/routes.h"
#include "gateway/e2b/unsupported.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

#define ALL_TRAFFIC "0.0.0.0/0"

/* A request that waits for its rules to be in force. */
struct pending {
    struct network_change change;
    struct http_request *request;
};

bool e2b_read_network(const json_t *body, json_t *network, json_t **wish, struct error *err)
{
    static const char *const unsupported[] = {"rules",           "egressProxy", "dnsServers",
                                              "maskRequestHost", "httpsPorts",  NULL};
    AUTO_STRINGS struct string_list allowed = {0};
    AUTO_STRINGS struct string_list denied = {0};
    bool has_internet = true;

    if (!e2b_refuse_options(network, unsupported, err) ||
        !json_field_bool(body, "allow_internet_access", &has_internet, err) ||
        !json_field_strings(network, "allowOut", &allowed, err) ||
        !json_field_strings(network, "denyOut", &denied, err))
        return false;
    if (denied.count > 0 && !string_list_has(&denied, ALL_TRAFFIC)) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "\"denyOut\" is not supported, but for all traffic: list the hosts to "
                         "reach in \"allowOut\"");
    }

    bool is_narrowed = !has_internet || denied.count > 0 || allowed.count > 0;
    *wish = is_narrowed ? json_pack("{so}", "allow", string_list_to_json(&allowed)) : NULL;
    return true;
}

static void on_applied(void *context)
{
    AUTO_FREE struct pending *pending = context;

    http_respond_empty(pending->request, 204);
}

static void on_cancel(void *context)
{
    AUTO_FREE struct pending *pending = context;

    network_cancel_change(&pending->change);
}

static bool update_network(const struct call *call, struct error *err)
{
    const struct lease *lease = lease_of_call(call, err);
    AUTO_FREE struct pending *pending = alloc_zeroed(sizeof(*pending));
    AUTO_JSON json_t *wish = NULL;

    if (!lease || !e2b_read_network(call->body, call->body, &wish, err))
        return false;
    if (!lease_session(lease))
        return error_set(err, ERROR_CONFLICT, "the sandbox is paused");
    *pending = (struct pending){{.done = on_applied, .context = pending}, call->request};
    if (!session_set_network(lease_session(lease), wish, call->caller->name, &pending->change, err))
        return false;
    http_request_on_cancel(call->request, on_cancel, TAKE(pending));
    return true;
}

const struct route e2b_network_routes[] = {
    {"PUT", "/sandboxes/{id}/network", ROUTE_JSON, update_network},
    {0},
};
