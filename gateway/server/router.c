#include "gateway/server/router.h"

#include <assert.h>
#include <stdlib.h>

#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/json_exact.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/path.h"
#include "protocol/base/uuid.h"

/* jansson may need eighty times the size of what it parses, if that is all brackets and commas.
 * Strings cost little more than their size, so a large body may hold only so much else. */
#define MAX_JSON_BYTES MIB
#define MAX_LARGE_JSON_BYTES (16 * MIB)
#define MAX_JSON_PUNCTUATION (512 * KIB)

struct entry {
    const struct route *route;
    struct string_list segments; /* the base's, then the pattern's */
    bool takes_path;             /* `segments` leaves out a last {name...} */
    void *front;
    const struct dialect *dialect;                                  /* or NULL */
    bool (*takes)(const struct http_request *request, void *front); /* only for a site */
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
    const struct entry *entry;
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
    router_add_in_dialect(router, routes, front, NULL);
}

void router_add_in_dialect(struct router *router, const struct route *routes, void *front,
                           const struct dialect *dialect)
{
    for (const struct route *route = routes; route->method; route++) {
        struct entry entry = {.route = route, .front = front, .dialect = dialect};

        string_list_split(&entry.segments, router->base, '/');
        string_list_split(&entry.segments, route->pattern, '/');
        entry.takes_path = bytes_ends_with(bytes_of(route->pattern), "...}");
        if (entry.takes_path)
            alloc_replace(&entry.segments.items[--entry.segments.count], NULL);
        router->entries = alloc_resize(router->entries, router->count + 1, sizeof(entry));
        router->entries[router->count++] = entry;
    }
}

void router_add_site(struct router *router, const struct route *route, void *front,
                     const struct dialect *dialect,
                     bool (*takes)(const struct http_request *request, void *front))
{
    router->entries = alloc_resize(router->entries, router->count + 1, sizeof(struct entry));
    memmove(router->entries + 1, router->entries, router->count++ * sizeof(struct entry));
    router->entries[0] =
        (struct entry){.route = route, .front = front, .dialect = dialect, .takes = takes};
}

const char *router_base(const struct router *router)
{
    return router->base;
}

static bool match(const struct entry *entry, struct call *call)
{
    size_t param_count = 0;
    size_t count = http_request_segment_count(call->request);

    if (entry->takes)
        return entry->takes(call->request, entry->front);
    if (entry->takes_path ? count < entry->segments.count : count != entry->segments.count)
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

static bool join_path(const struct entry *entry, const struct http_request *request,
                      struct buffer *path, struct error *err)
{
    for (size_t i = entry->segments.count; i < http_request_segment_count(request); i++) {
        const char *segment = http_request_segment(request, i);

        if (strchr(segment, '/'))
            return error_set(err, ERROR_INVALID,
                             "a name cannot hold a slash: send / between names, not %%2F");
        buffer_format(path, "%s%s", path->len > 0 ? "/" : "", segment);
    }
    return true;
}

/* For the log. */
static const char *session_named(const struct route *route, const char *const *params)
{
    bool names_one = bytes_starts_with(bytes_of(route->pattern), "/v1/sessions/{");

    return names_one && uuid_is_valid(params[0]) ? params[0] : NULL;
}

static void run(const struct entry *entry, struct call *call)
{
    const struct route *route = entry->route;
    AUTO_BUFFER struct buffer path = {0};
    struct error err;

    if (route->flags & ROUTE_ANY_PATH || join_path(entry, call->request, &path, &err)) {
        call->path = buffer_bytes(&path).data;
        if (route->handle(call, &err))
            return;
    }
    if (err.kind == ERROR_FAILED)
        log_error(session_named(route, call->params), "%s %s: %s", route->method, route->pattern,
                  err.message);
    http_respond_error(call->request, &err);
}

static size_t count_punctuation(struct bytes json)
{
    size_t count = 0;
    bool in_string = false;

    for (size_t i = 0; i < json.len; i++) {
        char byte = json.data[i];

        if (byte == '"')
            in_string = !in_string;
        else if (in_string)
            i += byte == '\\';
        else
            count += byte == '{' || byte == '[' || byte == ',' || byte == ':';
    }
    return count;
}

static json_t *parse_body(const struct entry *entry, struct bytes body, struct error *err)
{
    const struct dialect *dialect = entry->dialect;

    if (dialect && dialect->unwrap && !dialect->unwrap(&body, err))
        return NULL;
    if (body.len > MAX_JSON_BYTES && count_punctuation(body) > MAX_JSON_PUNCTUATION) {
        error_set(err, ERROR_TOO_LARGE, "it holds over %zu keys and values", MAX_JSON_PUNCTUATION);
        return NULL;
    }
    if (body.len > 0 && entry->route->flags & ROUTE_EXACT_PARAMETERS)
        return json_parse_object_keeping(body, "parameters", err);
    return body.len > 0 ? json_parse_object(body, err) : json_object();
}

static void on_body(struct http_request *request, struct bytes body, void *context)
{
    AUTO_FREE struct pending *pending = context;
    const struct dialect *dialect = pending->entry->dialect;
    struct error err;
    AUTO_JSON json_t *json = parse_body(pending->entry, body, &err);

    http_request_on_cancel(request, NULL, NULL);
    if (!json) {
        error_wrap(&err, "the request's body");
        http_respond_error(request, &err);
        return;
    }
    pending->call.body = json;
    if (!dialect || dialect->admit(&pending->call))
        run(pending->entry, &pending->call);
}

static bool admit(const struct router *router, const struct entry *entry, struct call *call)
{
    unsigned flags = entry->route->flags;

    if (entry->dialect)
        return entry->dialect->admit(call);
    if (flags & ROUTE_PUBLIC)
        return true;
    call->caller = access_check_token(router->access, call->request);
    if (call->caller && flags & ROUTE_ADMIN && !call->caller->is_admin) {
        http_respond_problem(call->request, 403, "forbidden", "this takes an admin's token");
        return false;
    }
    return call->caller != NULL;
}

static void enter(const struct router *router, const struct entry *entry, struct call *call)
{
    unsigned flags = entry->route->flags;

    if (!admit(router, entry, call) || !http_request_tag_connection(call->request, call->caller))
        return;
    if (!(flags & (ROUTE_JSON | ROUTE_LARGE_JSON))) {
        run(entry, call);
        return;
    }

    struct pending *pending = alloc_zeroed(sizeof(*pending));
    *pending = (struct pending){*call, entry};
    http_request_on_cancel(call->request, free, pending);
    http_request_read_body(call->request,
                           flags & ROUTE_LARGE_JSON ? MAX_LARGE_JSON_BYTES : MAX_JSON_BYTES,
                           on_body, pending);
}

static bool takes_method(const struct route *route, const struct http_request *request)
{
    const char *method = http_request_method(request);

    return strcmp(route->method, "*") == 0 ||
           strcmp(route->method, strcmp(method, "HEAD") == 0 ? "GET" : method) == 0;
}

static const struct entry *find_entry(const struct router *router, struct call *call)
{
    for (size_t i = 0; i < router->count; i++) {
        const struct entry *entry = &router->entries[i];
        struct call matched = {.request = call->request, .front = entry->front};

        if (takes_method(entry->route, call->request) && match(entry, &matched)) {
            *call = matched;
            return entry;
        }
    }
    return NULL;
}

const struct placement *router_placement(const struct router *router, struct http_request *request)
{
    const struct entry *entry = find_entry(router, &(struct call){.request = request});

    return entry ? entry->route->placement : NULL;
}

bool router_check_source(const struct router *router, struct http_request *request)
{
    const struct entry *entry = find_entry(router, &(struct call){.request = request});

    return (entry && entry->route->flags & ROUTE_ANY_HOST) ||
           access_check_source(router->access, request);
}

const struct placement *router_admit(const struct router *router, struct call *call)
{
    const struct entry *entry = find_entry(router, call);

    assert(entry && entry->route->placement);
    if (!entry->route->placement->is_checked_late && !admit(router, entry, call))
        return NULL;
    return http_request_tag_connection(call->request, call->caller) ? entry->route->placement
                                                                    : NULL;
}

static void dispatch(const struct router *router, struct http_request *request, bool is_checked)
{
    AUTO_BUFFER struct buffer allowed = {0};

    for (const struct entry *entry = router->entries; entry < router->entries + router->count;
         entry++) {
        struct call call = {.request = request, .front = entry->front};

        if (!match(entry, &call))
            continue;
        if (takes_method(entry->route, request)) {
            if (is_checked || entry->route->flags & ROUTE_ANY_HOST ||
                access_check_source(router->access, request))
                enter(router, entry, &call);
            return;
        }
        buffer_format(&allowed, "%s%s", allowed.len > 0 ? ", " : "", entry->route->method);
    }
    if (!is_checked && !access_check_source(router->access, request))
        return;
    if (allowed.len == 0) {
        http_respond_problem(request, 404, "not_found", "there is no route %.256s",
                             http_request_path(request));
        return;
    }
    http_response_header(request, "Allow", allowed.data);
    http_respond_problem(request, 405, "method_not_allowed", "this route takes %s", allowed.data);
}

void router_dispatch(struct http_request *request, void *context)
{
    log_debug(NULL, "%s %s", http_request_method(request), http_request_path(request));
    dispatch(context, request, false);
}

void router_pass(const struct router *router, struct http_request *request)
{
    dispatch(router, request, true);
}
