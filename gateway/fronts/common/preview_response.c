#include "gateway/fronts/common/preview_response.h"

#include <strings.h>

#include "gateway/fronts/common/preview_headers.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"

static void add(struct string_list *out, const char *name, const char *value)
{
    string_list_add(out, name);
    string_list_add(out, value);
}

/* Without a Domain, a cookie belongs to its own host name alone. */
static void add_cookie(const char *value, struct string_list *out)
{
    AUTO_BUFFER struct buffer kept = {0};
    struct bytes rest = bytes_of(value);
    struct bytes pair;

    if (!preview_cookie_next(&rest, &pair) || preview_cookie_is_ours(pair))
        return;
    buffer_append(&kept, pair);
    while (preview_cookie_next(&rest, &pair)) {
        struct bytes name = preview_cookie_name(pair);

        if (name.len != strlen("Domain") || strncasecmp(name.data, "Domain", name.len) != 0)
            buffer_format(&kept, "; %.*s", (int)pair.len, pair.data);
    }
    add(out, "Set-Cookie", buffer_bytes(&kept).data);
}

/* What follows `authority` in a URL, or NULL if that is not where it leads. */
static const char *after_authority(const char *url, const char *authority)
{
    static const char *const schemes[] = {"http://", "https://"};

    for (size_t i = 0; i < ARRAY_LEN(schemes); i++) {
        AUTO_FREE char *origin = alloc_format("%s%s", schemes[i], authority);
        size_t len = strlen(origin);

        if (strncasecmp(url, origin, len) == 0 && strchr("/?#", url[len]))
            return url + len;
    }
    return NULL;
}

/* The same, for the names by which a server knows itself in its jail. */
static const char *after_inner_origin(const char *url, uint16_t port)
{
    static const char *const hosts[] = {"localhost", "127.0.0.1", "0.0.0.0", "[::1]", "[::]"};
    const char *rest = NULL;

    for (size_t i = 0; !rest && i < ARRAY_LEN(hosts); i++) {
        AUTO_FREE char *authority = alloc_format("%s:%u", hosts[i], port);

        rest = after_authority(url, authority);
    }
    return rest;
}

/* Resolves a reference that has no scheme or host, as a client would, but never above the server's
 * root. NULL for one that clients may read in different ways. */
static char *resolve(const struct preview_visit *visit, const char *base, const char *reference)
{
    size_t len = strcspn(reference, "?#");
    size_t kept = reference[0] == '/' ? 0 : strlen(base);

    while (len > 0 && kept > 0 && base[kept - 1] != '/')
        kept--;

    AUTO_FREE char *joined = alloc_format("%.*s%.*s", (int)kept, base, (int)len, reference);
    if (strpbrk(joined, "\\\t") || strcasestr(joined, "%2e"))
        return NULL;

    AUTO_FREE char *path = path_normalize(joined);
    struct bytes end = bytes_of(joined);
    bool is_folder = path[1] && (bytes_ends_with(end, "/") || bytes_ends_with(end, "/.") ||
                                 bytes_ends_with(end, "/.."));
    return alloc_format("%s%s%s%s", visit->prefix ?: "", path, is_folder ? "/" : "",
                        reference + len);
}

static bool has_scheme_or_host(const char *url)
{
    return url[strcspn(url, ":/?#")] == ':' || bytes_starts_with(bytes_of(url), "//");
}

/* Some clients send their token wherever they are redirected, and all do within an origin. So a
 * client that has one is never sent beyond the server. */
static void add_location(const struct preview_visit *visit, const char *host, const char *value,
                         struct string_list *out)
{
    const char *rest = after_inner_origin(value, visit->port);
    bool is_confined = visit->prefix || visit->bears_token;
    AUTO_FREE char *location = NULL;

    if (!rest && is_confined && !visit->prefix)
        rest = after_authority(value, host);
    if (rest)
        location = resolve(visit, "/", rest);
    else if (is_confined && !has_scheme_or_host(value))
        location = resolve(visit, visit->path, value);

    if (location || !is_confined)
        add(out, "Location", location ?: value);
    else
        add(out, "Cellblock-Location", value);
}

static bool is_withheld(const struct preview_visit *visit, const char *name)
{
    /* The gateway sets the first three. The others reach past the server's own origin: to a whole
     * site, or into a reverse proxy's files. */
    static const char *const always[] = {"Date",
                                         "Origin-Agent-Cluster",
                                         "X-Content-Type-Options",
                                         "Alt-Svc",
                                         "Clear-Site-Data",
                                         "Set-Cookie2",
                                         "Strict-Transport-Security",
                                         "X-Accel-Expires",
                                         "X-Accel-Redirect",
                                         "X-LIGHTTPD-send-file",
                                         "X-Sendfile",
                                         NULL};
    /* These would speak for the gateway's origin, or tell another site the request's URL. */
    static const char *const by_path[] = {"Accept-CH",
                                          "Access-Control-",
                                          "Content-Security-Policy",
                                          "Content-Security-Policy-",
                                          "Cross-Origin-",
                                          "Link",
                                          "NEL",
                                          "Referrer-Policy",
                                          "Report-To",
                                          "Reporting-Endpoints",
                                          "Service-Worker-Allowed",
                                          "Set-Cookie",
                                          "Use-As-Dictionary",
                                          "WWW-Authenticate",
                                          NULL};
    static const char *const with_token[] = {"Refresh", "URI", NULL};

    return preview_header_is_among(name, always) ||
           (visit->prefix && preview_header_is_among(name, by_path)) ||
           ((visit->prefix || visit->bears_token) && preview_header_is_among(name, with_token));
}

void preview_response_filter(const struct preview_visit *visit, const char *host,
                             const struct string_list *given, struct string_list *out)
{
    const struct http_head head = {.headers = *given};

    for (size_t i = 0; i < given->count; i += 2) {
        const char *name = given->items[i];
        struct bytes trimmed = bytes_trim(bytes_of(given->items[i + 1]));
        AUTO_FREE char *value = alloc_substring(trimmed.data, trimmed.len);

        if (preview_header_stops_here(&head, name) || is_withheld(visit, name))
            continue;
        if (strcasecmp(name, "Set-Cookie") == 0)
            add_cookie(value, out);
        else if (strcasecmp(name, "Location") == 0)
            add_location(visit, host, value, out);
        else
            add(out, name, value);
    }

    /* A cache in front of the gateway would otherwise show it to those who have no link. */
    add(out, "Cache-Control", "private");
    if (visit->prefix) {
        add(out, "Content-Security-Policy", "sandbox; default-src 'none'");
        add(out, "Referrer-Policy", "no-referrer");
    } else {
        add(out, "Origin-Agent-Cluster", "?1"); /* so that document.domain joins no two previews */
    }
}
