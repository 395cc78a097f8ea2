#include "gateway/fronts/jupyter/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/policy/public.h"

/* A token may do all that these routes offer, to what is its own. So what is asked is granted. */
static json_t *read_permissions(const char *text, struct error *err)
{
    AUTO_JSON json_t *asked = text[0] ? json_parse_object(bytes_of(text), err) : json_object();
    AUTO_STRINGS struct string_list actions = {0};
    const char *resource;
    json_t *list;

    json_object_foreach (asked, resource, list) {
        if (!json_is_array(list) || !json_field_strings(asked, resource, &actions, err))
            return NULL;
    }
    return TAKE(asked);
}

static bool get_identity(const struct call *call, struct error *err)
{
    const char *name = call->caller->name;
    json_t *permissions =
        read_permissions(http_request_query(call->request, "permissions") ?: "", err);

    if (!permissions)
        return error_set(err, ERROR_INVALID,
                         "\"permissions\" must be JSON such as {\"contents\": [\"read\"]}");
    json_object_set_new(permissions, "updatable_fields", json_array());
    http_respond_json(call->request, 200,
                      json_pack("{s{ss ss ss sn sn sn} so s{sb}}", "identity", "username", name,
                                "name", name, "display_name", name, "initials", "avatar_url",
                                "color", "permissions", permissions, "cellblock", "admin",
                                call->caller->is_admin));
    return true;
}

const struct route identity_routes[] = {
    {"GET", "/api/me", 0, get_identity, NULL},
    {0},
};
