#include "gateway/fronts/common/preview_headers.h"

#include <strings.h>

bool preview_header_is_among(const char *name, const char *const names[])
{
    for (const char *const *other = names; *other; other++) {
        size_t len = strlen(*other);

        if (strncasecmp(name, *other, len) == 0 && (name[len] == '\0' || (*other)[len - 1] == '-'))
            return true;
    }
    return false;
}

bool preview_header_stops_here(const struct http_head *head, const char *name)
{
    static const char *const names[] = {
        "Cellblock-", "Connection", "Content-Length",    "Expect",  "Keep-Alive", "Proxy-",
        "TE",         "Trailer",    "Transfer-Encoding", "Upgrade", NULL};

    return preview_header_is_among(name, names) ||
           http_head_lists(head, "Connection", name, strncasecmp);
}

static size_t len_before(struct bytes text, char separator)
{
    const char *found = memchr(text.data, separator, text.len);

    return found ? (size_t)(found - text.data) : text.len;
}

bool preview_cookie_next(struct bytes *rest, struct bytes *pair)
{
    size_t len = len_before(*rest, ';');

    if (rest->len == 0)
        return false;
    *pair = bytes_trim(bytes_slice(*rest, 0, len));
    *rest = bytes_slice(*rest, len < rest->len ? len + 1 : len, rest->len);
    return true;
}

struct bytes preview_cookie_name(struct bytes pair)
{
    return bytes_trim(bytes_slice(pair, 0, len_before(pair, '=')));
}

struct bytes preview_cookie_value(struct bytes pair)
{
    size_t len = len_before(pair, '=');

    return bytes_trim(bytes_slice(pair, len < pair.len ? len + 1 : len, pair.len));
}

bool preview_cookie_is_ours(struct bytes pair)
{
    static const char *const prefixes[] = {"cellblock", "__Host-cellblock", "__Secure-cellblock"};

    /* A browser sends a cookie that has no name as its value alone. */
    if (bytes_starts_with(pair, "="))
        pair = preview_cookie_value(pair);
    for (size_t i = 0; i < ARRAY_LEN(prefixes); i++) {
        size_t len = strlen(prefixes[i]);

        if (pair.len >= len && strncasecmp(pair.data, prefixes[i], len) == 0)
            return true;
    }
    return false;
}
