#include "gateway/server/access.h"

#include "gateway/http/host.h"
#include "gateway/http/response.h"
#include "gateway/server/browser_key.h"
#include "protocol/base/alloc.h"
#include "sessions/store/public.h"

static bool is_listed(const struct string_list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], "*") == 0 || strcasecmp(list->items[i], text) == 0)
            return true;
    }
    return false;
}

static bool host_is_allowed(const struct access_options *options, const char *host)
{
    size_t len = host[0] == '[' && strchr(host, ']') ? strcspn(host, "]") + 1 : strcspn(host, ":");
    AUTO_FREE char *name = alloc_substring(host, len);

    /* Elsewhere the gateway cannot know its names, unless it is told them. */
    if (!options->loopback && options->hosts.count == 0)
        return true;
    return http_host_is_loopback(name) || is_listed(&options->hosts, name) ||
           is_listed(&options->hosts, host);
}

static bool is_own_origin(const char *origin, const char *host)
{
    const char *authority = strstr(origin, "://");

    return authority && strcasecmp(authority + strlen("://"), host) == 0;
}

static bool admit_foreign_origin(struct http_request *request, const char *origin)
{
    const char *headers = http_request_header(request, "Access-Control-Request-Headers");

    http_response_header(request, "Access-Control-Allow-Origin", origin);
    http_response_header(request, "Vary", "Origin");
    if (strcmp(http_request_method(request), "OPTIONS") != 0) {
        /* Browsers take the star literally only with cookies, which no answer here allows. */
        http_response_header(request, "Access-Control-Expose-Headers", "*");
        return true;
    }
    http_response_header(request, "Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE");
    http_response_header(request, "Access-Control-Allow-Headers", headers ? headers : "");
    http_response_header(request, "Access-Control-Max-Age", "600");
    http_respond_empty(request, 204);
    return false;
}

bool access_check_source(const struct access_options *options, struct http_request *request)
{
    const char *host = http_request_header(request, "Host");
    const char *origin = http_request_header(request, "Origin");

    if (host && !host_is_allowed(options, host)) {
        http_respond_problem(request, 403, "bad_host",
                             "the host \"%.256s\" is not in \"allow_hosts\"", host);
        return false;
    }
    if (!origin || (host && is_own_origin(origin, host)))
        return true;
    if (is_listed(&options->origins, origin))
        return admit_foreign_origin(request, origin);
    http_respond_problem(request, 403, "bad_origin",
                         "the origin \"%.256s\" is not in \"allow_origins\"", origin);
    return false;
}

static const char *presented_token(const struct http_request *request)
{
    static const char *const schemes[] = {"token ", "bearer "};
    const char *header = http_request_header(request, "Authorization");

    for (size_t i = 0; header && i < ARRAY_LEN(schemes); i++) {
        size_t len = strlen(schemes[i]);

        if (strncasecmp(header, schemes[i], len) == 0)
            return header + len + strspn(header + len, " ");
    }
    return http_request_query(request, "token");
}

/* Neither the token, which may be one letter away from a real one, nor the path, where a confused
 * client may have put it. */
void access_record_failure(const struct http_request *request, bool had_token)
{
    AUTO_FREE char *peer = http_request_peer(request);

    audit_failed_authentication(
        json_pack("{ss* ss}", "peer", peer, "reason", had_token ? "wrong_token" : "no_token"));
}

struct owner *access_find_owner(const struct access_options *options, const char *token)
{
    if (options->allow_anonymous)
        return keyring_find_by_name(&options->keyring, OWNER_ADMIN);

    struct owner *owner = token ? keyring_find(&options->keyring, token) : NULL;
    return owner && !owner->is_monitor ? owner : NULL;
}

static bool is_monitors(const struct access_options *options, const char *token)
{
    const struct owner *owner = token ? keyring_find(&options->keyring, token) : NULL;

    return owner && owner->is_monitor;
}

void access_refuse(struct http_request *request, bool had_token, const char *message)
{
    access_record_failure(request, had_token);
    http_response_header(request, "WWW-Authenticate", "Bearer realm=\"cellblock\"");
    http_respond_problem(request, 401, "unauthorized", "%s", message);
}

static struct owner *check_browser_key(const struct access_options *options,
                                       struct http_request *request)
{
    struct owner *owner = browser_key_find_owner(&options->keyring, options->sign_outs, request);

    if (owner && !owner->is_monitor)
        return owner;
    access_refuse(request, true, "this browser's sign-in has ended: sign in again");
    return NULL;
}

struct owner *access_check_token(const struct access_options *options, struct http_request *request)
{
    const char *token = presented_token(request);
    struct owner *owner = access_find_owner(options, token);

    if (owner)
        return owner;
    if (!token && browser_key_is_presented(request))
        return check_browser_key(options, request);
    if (is_monitors(options, token)) {
        http_respond_problem(request, 403, "forbidden", "this token reads only /metrics");
        return NULL;
    }
    access_refuse(request, token != NULL,
                  token ? "the token is wrong"
                        : "a token is needed: send \"Authorization: token TOKEN\"");
    return NULL;
}

bool access_check_monitor(const struct access_options *options, struct http_request *request)
{
    /* A token proves that no web page sent this, so only without one does its source matter. */
    if (options->allow_anonymous)
        return access_check_source(options, request);
    if (is_monitors(options, presented_token(request)))
        return true;

    const struct owner *owner = access_check_token(options, request);
    if (owner && !owner->is_admin)
        http_respond_problem(request, 403, "forbidden",
                             "this takes an admin's token, or one with \"metrics_only\"");
    return owner && owner->is_admin;
}
