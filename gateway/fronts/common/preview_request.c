#include "gateway/fronts/common/preview_request.h"

#include <inttypes.h>
#include <strings.h>

#include "gateway/fronts/common/preview_address.h"
#include "gateway/fronts/common/preview_headers.h"
#include "gateway/fronts/common/preview_link.h"
#include "gateway/http/answer.h"
#include "protocol/base/alloc.h"

enum port_request_kind preview_request_kind(const struct http_head *head)
{
    bool is_upgrade = strcmp(head->method, "GET") == 0 && !head->is_http_1_0 && !head->is_chunked &&
                      head->content_length == 0 &&
                      http_head_lists(head, "Connection", "upgrade", strncasecmp) &&
                      http_head_lists(head, "Upgrade", "websocket", strncasecmp);

    if (is_upgrade)
        return PORT_REQUEST_UPGRADE;
    return strcmp(head->method, "HEAD") == 0 ? PORT_REQUEST_HEAD : PORT_REQUEST_PLAIN;
}

struct owner *preview_token_holder(const struct previews *previews, const char *value)
{
    const struct keyring *ring = &previews->access->keyring;

    if (!value)
        return NULL;

    const char *token = strrchr(value, ' ') ? strrchr(value, ' ') + 1 : value;
    struct owner *holder = keyring_find(ring, token);
    return holder || !bytes_starts_with(bytes_of(token), "e2b_")
               ? holder
               : keyring_find(ring, token + strlen("e2b_"));
}

/* Apps have parameters called "token" too, Vite and Jupyter among them. */
static bool is_credential(const struct previews *previews, struct bytes parameter)
{
    CLEANUP(http_target_clear) struct http_target target = {0};
    AUTO_FREE char *text = alloc_format("/?%.*s", (int)parameter.len, parameter.data);

    return !http_target_parse(&target, bytes_of(text), &(struct error){0}) ||
           http_target_parameter(&target, PREVIEW_GRANT_NAME) ||
           http_target_parameter(&target, "console_key") ||
           preview_token_holder(previews, http_target_parameter(&target, "token"));
}

/* Keeps the rest byte for byte, since "?raw" and "?raw=" differ to some servers. */
static void add_query(const struct previews *previews, const char *query, struct buffer *out)
{
    const char *separator = "?";

    while (query) {
        struct bytes parameter = {query, strcspn(query, "&")};

        if (!is_credential(previews, parameter)) {
            buffer_add(out, separator);
            buffer_append(out, parameter);
            separator = "&";
        }
        query = query[parameter.len] ? query + parameter.len + 1 : NULL;
    }
}

char *preview_request_target(const struct previews *previews, const struct http_head *head,
                             const struct preview_visit *visit)
{
    struct buffer target = {0};

    buffer_add(&target, visit->path);
    add_query(previews, head->target.query, &target);
    return buffer_take(&target);
}

static void add_cookies(const char *value, struct buffer *out)
{
    AUTO_BUFFER struct buffer kept = {0};

    for (struct bytes rest = bytes_of(value), pair; preview_cookie_next(&rest, &pair);) {
        if (pair.len > 0 && !preview_cookie_is_ours(pair))
            buffer_format(&kept, "%s%.*s", kept.len > 0 ? "; " : "", (int)pair.len, pair.data);
    }
    if (kept.len > 0)
        http_answer_add_header(out, "Cookie", kept.data);
}

/* Any other page's address is none of the server's business, and may hold a token. */
static void add_referrer(const struct previews *previews, const struct preview_visit *visit,
                         const char *value, struct buffer *out)
{
    AUTO_BUFFER struct buffer kept = {0};
    struct preview_address from;
    size_t len = strcspn(value, "?");

    if (!preview_address_parse(previews->options, value, &from) ||
        strcmp(from.id.text, visit->found->record->id.text) != 0)
        return;
    buffer_append(&kept, (struct bytes){value, len});
    add_query(previews, value[len] ? value + len + 1 : NULL, &kept);
    http_answer_add_header(out, "Referer", kept.data);
}

static void add_header(const struct previews *previews, const struct preview_visit *visit,
                       const char *name, const char *value, struct buffer *out)
{
    static const char *const never[] = {
        "E2B-Traffic-Access-Token", "Forwarded", "Host", "X-Forwarded-", "X-Real-IP", NULL};
    /* Whatever a client keeps for the gateway's origin is the gateway's. */
    static const char *const not_by_path[] = {"Authorization", "Cookie",      "Origin",
                                              "Referer",       "X-XSRFToken", NULL};
    static const char *const may_bear_token[] = {"Authorization", "X-API-Key", NULL};

    if (preview_header_is_among(name, never) ||
        (visit->prefix && preview_header_is_among(name, not_by_path)) ||
        (preview_header_is_among(name, may_bear_token) && preview_token_holder(previews, value)))
        return;
    if (strcasecmp(name, "Cookie") == 0)
        add_cookies(value, out);
    else if (strcasecmp(name, "Referer") == 0)
        add_referrer(previews, visit, value, out);
    else
        http_answer_add_header(out, name, value);
}

/* By the path route a server seems to be called from within its jail, so that its own checks of
 * Host and Origin pass. The gateway has made its own. */
static void add_address(const struct previews *previews, const struct http_head *head,
                        const struct preview_visit *visit, struct buffer *out)
{
    if (visit->prefix) {
        buffer_format(out, "Host: localhost:%u\r\n", visit->port);
        if (http_head_header(head, "Origin"))
            buffer_format(out, "Origin: http://localhost:%u\r\n", visit->port);
        return;
    }
    http_answer_add_header(out, "Host", http_head_header(head, "Host"));
    http_answer_add_header(out, "X-Forwarded-Host", http_head_header(head, "Host"));
    http_answer_add_header(out, "X-Forwarded-Proto",
                           previews->options->is_https ? "https" : "http");
}

void preview_request_write(const struct previews *previews, const struct http_head *head,
                           const struct preview_visit *visit, struct buffer *out)
{
    AUTO_FREE char *target = preview_request_target(previews, head, visit);

    buffer_format(out, "%s %s HTTP/1.1\r\n", head->method, target);
    add_address(previews, head, visit, out);
    for (size_t i = 0; i < head->headers.count; i += 2) {
        if (!preview_header_stops_here(head, head->headers.items[i]))
            add_header(previews, visit, head->headers.items[i], head->headers.items[i + 1], out);
    }
    if (head->is_chunked)
        buffer_add(out, "Transfer-Encoding: chunked\r\n");
    else if (http_head_header(head, "Content-Length"))
        buffer_format(out, "Content-Length: %" PRIu64 "\r\n", head->content_length);
    buffer_add(out, preview_request_kind(head) == PORT_REQUEST_UPGRADE
                        ? "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
                        : "Connection: close\r\n\r\n");
}
