#include "gateway/fronts/e2b/network.h"

#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/e2b/lease.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/unsupported.h"
#include "protocol/base/json_field.h"

#define ALL_TRAFFIC "0.0.0.0/0"

bool e2b_read_network(const json_t *body, json_t *network, json_t **wish, struct error *err)
{
    static const char *const unsupported[] = {"egressProxy", "dnsServers", "maskRequestHost",
                                              "httpsPorts", NULL};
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

static bool update_network(const struct call *call, struct error *err)
{
    const struct lease *lease = lease_of_call(call, err);
    AUTO_JSON json_t *wish = NULL;

    if (!lease || !e2b_read_network(call->body, call->body, &wish, err))
        return false;
    if (json_object_size(json_object_get(call->body, "rules")) > 0)
        return error_set(err, ERROR_UNSUPPORTED,
                         "a sandbox's \"rules\" cannot be changed: give them as it is created");
    if (!lease_session(lease))
        return error_set(err, ERROR_CONFLICT, "the sandbox is paused");
    return later_answer(call, ops_set_network(lease_session(lease), call->caller, wish, err),
                        (struct later){0});
}

const struct route e2b_network_routes[] = {
    {"PUT", "/sandboxes/{id}/network", ROUTE_JSON, update_network, &by_id},
    {0},
};
