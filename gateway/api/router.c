#include "gateway/api/router.h"

#include <stdlib.h>

#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/path.h"

/* jansson may need eighty times the size of what it parses. */
#define MAX_JSON_BYTES MIB

struct entry {
    const struct route *route;
    struct string_list segments; /* the base's, then the pattern's */
    void *front;
};

struct router {
    char *base;
    const struct access_options *access;
    struct entry *entries;
    size_t count;
};

/* A call that waits for its body. */
struct pending {
    struct call call;
    const struct route *route;
};

struct router *router_new(const char *base_url, const struct access_options *access,
                          struct error *err)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                  "0123456789/._~-@";

    if (base_url[strspn(base_url, allowed)] != '\0') {
        error_set(err, ERROR_INVALID, "\"base_url\" must be a plain path, such as /kernels");
        return NULL;
    }

    struct router *router = alloc_zeroed(sizeof(*router));
    router->base = path_resolve("/", base_url);
    if (strcmp(router->base, "/") == 0)
        router->base[0] = '\0';
    router->access = access;
    return router;
}

void router_free(struct router *router)
{
    if (!router)
        return;
    for (size_t i = 0; i < router->count; i++)
        string_list_clear(&router->entries[i].segments);
    free(router->entries);
    free(router->base);
    free(router);
}

void router_add(struct router *router, const struct route *routes, void *front)
{
    for (const struct route *route = routes; route->method; route++) {
        struct entry entry = {.route = route, .front = front};

        string_list_split(&entry.segments, router->base, '/');
        string_list_split(&entry.segments, route->pattern, '/');
        router->entries = alloc_resize(router->entries, router->count + 1, sizeof(entry));
        router->entries[router->count++] = entry;
    }
}

const char *router_base(const struct router *router)
{
    return router->base;
}

static bool match(const struct entry *entry, struct call *call)
{
    size_t param_count = 0;

    if (http_request_segment_count(call->request) != entry->segments.count)
        return false;
    for (size_t i = 0; i < entry->segments.count; i++) {
        const char *segment = http_request_segment(call->request, i);

        if (entry->segments.items[i][0] == '{')
            call->params[param_count++] = segment;
        else if (strcmp(entry->segments.items[i], segment) != 0)
            return false;
    }
    return true;
}

static void run(const struct route *route, const struct call *call)
{
    struct error err;

    if (route->handle(call, &err))
        return;
    if (err.kind == ERROR_FAILED)
        log_error(NULL, "%s %s: %s", route->method, route->pattern, err.message);
    http_respond_error(call->request, &err);
}

static void on_body(struct http_request *request, struct bytes body, void *context)
{
    AUTO_FREE struct pending *pending = context;
    struct error err;
    AUTO_JSON json_t *json = body.len > 0 ? json_parse_object(body, &err) : json_object();

    http_request_on_cancel(request, NULL, NULL);
    if (!json) {
        error_wrap(&err, "the request's body");
        http_respond_error(request, &err);
        return;
    }
    pending->call.body = json;
    run(pending->route, &pending->call);
}

static void enter(const struct router *router, const struct route *route, struct call *call)
{
    if (!(route->flags & ROUTE_PUBLIC)) {
        call->caller = access_check_token(router->access, call->request);
        if (!call->caller)
            return;
    }
    if (!(route->flags & ROUTE_JSON)) {
        run(route, call);
        return;
    }

    struct pending *pending = alloc_zeroed(sizeof(*pending));
    *pending = (struct pending){*call, route};
    http_request_on_cancel(call->request, free, pending);
    http_request_read_body(call->request, MAX_JSON_BYTES, on_body, pending);
}

void router_dispatch(struct http_request *request, void *context)
{
    const struct router *router = context;
    const char *method = http_request_method(request);
    AUTO_BUFFER struct buffer allowed = {0};

    log_debug(NULL, "%s %s", method, http_request_path(request));
    if (!access_check_source(router->access, request))
        return;
    for (const struct entry *entry = router->entries; entry < router->entries + router->count;
         entry++) {
        struct call call = {.request = request, .front = entry->front};

        if (!match(entry, &call))
            continue;
        if (strcmp(entry->route->method, strcmp(method, "HEAD") == 0 ? "GET" : method) == 0) {
            enter(router, entry->route, &call);
            return;
        }
        buffer_format(&allowed, "%s%s", allowed.len > 0 ? ", " : "", entry->route->method);
    }
    if (allowed.len == 0) {
        http_respond_problem(request, 404, "not_found", "there is no route %.256s",
                             http_request_path(request));
        return;
    }
    http_response_header(request, "Allow", allowed.data);
    http_respond_problem(request, 405, "method_not_allowed", "this route takes %s", allowed.data);
}
