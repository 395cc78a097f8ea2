#include "gateway/server/token_routes.h"

#include "gateway/http/response.h"
#include "gateway/server/admin_routes.h"
#include "protocol/base/alloc.h"

static const struct keyring *ring_of(const struct call *call)
{
    const struct operations *operations = call->front;

    return &operations->runtime->config->access.keyring;
}

static json_t *describe(const struct call *call, const struct owner *owner)
{
    const struct operations *operations = call->front;

    return issued_tokens_describe(operations->tokens, owner);
}

static bool list_tokens(const struct call *call, struct error *err)
{
    const struct keyring *ring = ring_of(call);
    const struct owner *admin = keyring_find_by_name(ring, OWNER_ADMIN);
    json_t *models = json_pack("[o]", describe(call, admin));

    for (size_t i = 0; i < ring->count; i++) {
        const struct owner *owner = keyring_owner_at(ring, i);

        if (owner != admin && !owner->is_revoked)
            json_array_append_new(models, describe(call, owner));
    }
    http_respond_json(call->request, 200, json_pack("{so}", "tokens", models));
    return true;
}

static bool get_token(const struct call *call, struct error *err)
{
    const struct owner *owner = keyring_find_by_name(ring_of(call), call->params[0]);

    if (!owner || owner->is_revoked)
        return error_set(err, ERROR_NOT_FOUND, "there is no token named \"%.64s\"",
                         call->params[0]);
    http_respond_json(call->request, 200, describe(call, owner));
    return true;
}

static bool make_token(const struct call *call, struct error *err)
{
    const struct operations *operations = call->front;
    const struct config *config = operations->runtime->config;
    const struct owner *caller = call->caller;

    if (config->access.allow_anonymous)
        return error_set(err, ERROR_CONFLICT,
                         "\"allow_anonymous\" makes everyone the admin, so it rules out tokens");
    if (caller->profiles.count > 0 || caller->max_sessions > 0 || caller->max_memory_mb > 0)
        return error_set(err, ERROR_FORBIDDEN,
                         "a token with profiles or caps of its own cannot make others");

    AUTO_FREE char *secret =
        issued_tokens_make(operations->tokens, call->body, &config->profiles, caller->name, err);
    if (!secret)
        return false;

    const char *name = json_string_value(json_object_get(call->body, "name"));
    json_t *model = describe(call, keyring_find_by_name(ring_of(call), name));

    json_object_set_new(model, "token", json_string(secret));
    http_response_header(call->request, "Cache-Control", "no-store");
    token_spreader_answer(&operations->spreader, call->request, 201, model);
    return true;
}

static bool revoke_token(const struct call *call, struct error *err)
{
    const struct operations *operations = call->front;

    if (!issued_tokens_revoke(operations->tokens, call->params[0], call->caller->name, err))
        return false;

    /* One that revokes itself is still to hear of it. */
    if (call->caller->is_revoked)
        http_request_tag_connection(call->request, operations);
    token_spreader_answer(&operations->spreader, call->request, 204, NULL);
    return true;
}

const struct route token_routes[] = {
    {"GET", "/v1/tokens", ROUTE_ADMIN, list_tokens, NULL},
    {"POST", "/v1/tokens", ROUTE_ADMIN | ROUTE_JSON, make_token, NULL},
    {"GET", "/v1/tokens/{name}", ROUTE_ADMIN, get_token, NULL},
    {"DELETE", "/v1/tokens/{name}", ROUTE_ADMIN, revoke_token, NULL},
    {0},
};
