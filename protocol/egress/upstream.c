#include "protocol/egress/upstream.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/egress/login.h"
#include "protocol/egress/policy.h"

#define SCHEME "http://"

enum {
    PORT_HTTP = 80
};

static bool read_url(const char *text, struct egress_upstream *upstream, struct error *err)
{
    AUTO_FREE char *url = egress_login_split(text, &upstream->login, err);

    if (!url)
        return false;
    if (!bytes_starts_with(bytes_of(url), SCHEME))
        return error_set(err, ERROR_INVALID, "expected http://[USER:PASSWORD@]HOST[:PORT]");

    struct bytes authority = bytes_of(url + strlen(SCHEME));
    if (bytes_ends_with(authority, "/"))
        authority.len--;
    return egress_target_parse(authority, PORT_HTTP, &upstream->proxy, err);
}

bool egress_upstream_read(json_t *json, struct egress_upstream *upstream, struct error *err)
{
    static const char *const keys[] = {"url", "except", "check_names", NULL};
    const char *url = json_string_value(json);
    struct egress_rules *except = &upstream->except;

    upstream->checks_names = true;
    if (!json || json_is_null(json))
        return true;
    if (!url && !json_is_object(json))
        return error_set(err, ERROR_INVALID, "expected a URL or an object");
    if (!url && !(json_field_only(json, keys, err) && json_field_require(json, "url", err) &&
                  json_field_string(json, "url", &url, err) &&
                  json_field_bool(json, "check_names", &upstream->checks_names, err) &&
                  egress_rules_read(json, "except", except, err)))
        return false;
    if (except->count > EGRESS_MAX_EXCEPTIONS)
        return error_set(err, ERROR_INVALID, "\"except\" has at most %d rules",
                         EGRESS_MAX_EXCEPTIONS);
    for (size_t i = 0; i < except->count; i++) {
        if (except->items[i].port == EGRESS_PORT_WEB)
            except->items[i].port = EGRESS_PORT_ANY;
    }
    return read_url(url, upstream, err);
}

void egress_upstream_clear(struct egress_upstream *upstream)
{
    free(upstream->login);
    egress_rules_clear(&upstream->except);
    *upstream = (struct egress_upstream){0};
}

bool egress_upstream_serves(const struct egress_upstream *upstream,
                            const struct egress_target *target)
{
    return upstream->proxy.port != 0 && !egress_rules_allow(&upstream->except, target);
}
