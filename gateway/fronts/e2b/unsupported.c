/* What E2B offers and cellblock does not. docs/e2b.md has the same list. */

#include "gateway/fronts/e2b/unsupported.h"

#include "gateway/fronts/e2b/routes.h"

static bool is_empty(const json_t *value)
{
    return !value || json_is_null(value) || (json_is_object(value) && !json_object_size(value)) ||
           (json_is_array(value) && !json_array_size(value));
}

bool e2b_refuse_options(const json_t *options, const char *const keys[], struct error *err)
{
    for (const char *const *key = keys; *key; key++) {
        if (!is_empty(json_object_get(options, *key)))
            return error_set(err, ERROR_UNSUPPORTED, "\"%s\" is not supported by cellblock", *key);
    }
    return true;
}

static bool refuse(struct error *err, const char *what, const char *instead)
{
    return error_set(err, ERROR_UNSUPPORTED, "%s are not supported by cellblock: %s", what,
                     instead);
}

static bool templates(const struct call *call, struct error *err)
{
    return refuse(err, "template builds",
                  "a template's name selects one of the gateway's profiles, or a snapshot");
}

static bool volumes(const struct call *call, struct error *err)
{
    return refuse(err, "volumes", "a profile's \"mounts\" share folders");
}

static bool secrets(const struct call *call, struct error *err)
{
    return refuse(err, "stored secrets",
                  "put the value in a header of the sandbox's network.rules");
}

static bool anything_else(const struct call *call, struct error *err)
{
    return error_set(err, ERROR_UNSUPPORTED, "%s %.256s is not supported by cellblock",
                     http_request_method(call->request), http_request_path(call->request));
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
    EVERY_METHOD("/volumes/{rest...}", volumes),
    EVERY_METHOD("/secrets/{rest...}", secrets),
    EVERY_METHOD("/sandboxes/{rest...}", anything_else),
    EVERY_METHOD("/v2/sandboxes/{rest...}", anything_else),
    {0},
};
