/* What E2B offers and cellblock does not. docs/e2b.md has the same list. */

#include <string.h>

#include "gateway/fronts/e2b/unsupported.h"

#include "gateway/fronts/e2b/routes.h"
#include "protocol/base/alloc.h"

static bool is_empty(const json_t *value)
{
    return !value || json_is_null(value) || (json_is_object(value) && !json_object_size(value)) ||
           (json_is_array(value) && !json_array_size(value));
}

static const char *advice_for(const char *key)
{
    static const char *const advice[][2] = {
        {"mcp", "start MCP servers as commands"},
        {"iam", "put the credentials in a header of network.rules"},
        {"egressProxy", "set \"upstream\" in the profile's \"network\""},
        {"dnsServers", "set \"nameservers\" in the profile's \"network\""},
        {"maskRequestHost", "have the app accept the host that getHost gives"},
        {"httpsPorts", "serve plain HTTP in the sandbox"},
    };

    for (size_t i = 0; i < ARRAY_LEN(advice); i++) {
        if (strcmp(advice[i][0], key) == 0)
            return advice[i][1];
    }
    return "leave it out";
}

bool e2b_refuse_options(const json_t *options, const char *const keys[], struct error *err)
{
    for (const char *const *key = keys; *key; key++) {
        if (!is_empty(json_object_get(options, *key)))
            return error_set(err, ERROR_UNSUPPORTED, "\"%s\" is not supported by cellblock: %s",
                             *key, advice_for(*key));
    }
    return true;
}

static bool refuse(const struct call *call, const char *instead, struct error *err)
{
    return error_set(err, ERROR_UNSUPPORTED, "%s %.256s is not supported by cellblock: %s",
                     http_request_method(call->request), http_request_path(call->request), instead);
}

static bool templates(const struct call *call, struct error *err)
{
    return refuse(call, "use Template.build, Template.exists, the tags' calls and listSnapshots",
                  err);
}

static bool secrets(const struct call *call, struct error *err)
{
    return refuse(call, "put the secret's value in a header of the sandbox's network.rules", err);
}

static bool anything_else(const struct call *call, struct error *err)
{
    return refuse(call, "a sandbox is a session, so see /v1/sessions", err);
}

#define EVERY_METHOD(pattern, handler)                                            \
    {"GET", pattern, 0, handler, NULL}, {"POST", pattern, 0, handler, NULL},      \
        {"PUT", pattern, 0, handler, NULL}, {"PATCH", pattern, 0, handler, NULL}, \
    {                                                                             \
        "DELETE", pattern, 0, handler, NULL                                       \
    }

const struct route e2b_unsupported_routes[] = {
    EVERY_METHOD("/templates/{rest...}", templates),
    EVERY_METHOD("/v2/templates/{rest...}", templates),
    EVERY_METHOD("/v3/templates/{rest...}", templates),
    EVERY_METHOD("/secrets/{rest...}", secrets),
    EVERY_METHOD("/sandboxes/{rest...}", anything_else),
    EVERY_METHOD("/v2/sandboxes/{rest...}", anything_else),
    {0},
};
