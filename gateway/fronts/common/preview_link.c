#include "gateway/fronts/common/preview_link.h"

#include "gateway/fronts/common/preview_address.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"

enum {
    MAX_PATH_BYTES = 4096
};

struct owner *preview_link_check(const struct previews *previews, const struct record *record,
                                 uint16_t port, const char *grant, int64_t *expires_us)
{
    AUTO_FREE char *subject = alloc_format("%u", port);

    return link_grant_check(previews, record, subject, grant, expires_us);
}

static bool check_wish(const struct preview_wish *wish, struct error *err)
{
    if (wish->port < 1 || wish->port > UINT16_MAX)
        return error_set(err, ERROR_INVALID, "\"port\" must be from 1 to 65535");
    if (wish->expires_s < 1 || wish->expires_s > LINK_LONGEST_EXPIRY_S)
        return error_set(err, ERROR_INVALID, "\"expires_s\" must be from 1 to %d",
                         LINK_LONGEST_EXPIRY_S);
    if (wish->path[0] != '/' || strlen(wish->path) > MAX_PATH_BYTES)
        return error_set(err, ERROR_INVALID,
                         "\"path\" must start with /, and have %d bytes at most", MAX_PATH_BYTES);
    return true;
}

/* Escapes what a URL cannot hold, and leaves alone what is escaped already. */
static void add_escaped(struct buffer *url, struct bytes text)
{
    for (size_t i = 0; i < text.len; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        bool is_escape = byte == '%' && i + 2 < text.len &&
                         isxdigit((unsigned char)text.data[i + 1]) &&
                         isxdigit((unsigned char)text.data[i + 2]);

        if (!is_escape && (byte <= ' ' || byte >= 0x7f || strchr("%\"<>\\`", byte)))
            buffer_format(url, "%%%02X", byte);
        else
            buffer_append(url, bytes_slice(text, i, i + 1));
    }
}

static json_t *write_url(const char *origin, const char *path, const char *grant)
{
    AUTO_BUFFER struct buffer url = {0};
    size_t len = strcspn(path, "#");

    buffer_add(&url, origin);
    add_escaped(&url, (struct bytes){path, len});
    buffer_format(&url, "%c" PREVIEW_GRANT_NAME "=%s", memchr(path, '?', len) ? '&' : '?', grant);
    add_escaped(&url, bytes_of(path + len));
    return json_string(url.data);
}

json_t *preview_link_new(struct previews *previews, const struct http_request *request,
                         const struct owner *caller, const char *session_id,
                         struct preview_wish wish, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!previews) {
        error_set(err, ERROR_UNSUPPORTED,
                  "previews need a gateway that serves HTTP: use the one of `cellblock serve`");
        return NULL;
    }
    wish.expires_s = wish.expires_s ?: LINK_DEFAULT_EXPIRY_S;
    wish.path = wish.path ?: "/";
    if (!check_wish(&wish, err) || !ops_find(previews->manager, caller, session_id, &found, err))
        return NULL;

    struct preview_address address = {.port = (uint16_t)wish.port, .id = found.record->id};
    int64_t expires_us = link_grant_expiry_us(wish.expires_s);
    if (!ops_grant_port(previews->manager, caller, &found, address.port, expires_us, err))
        return NULL;

    AUTO_FREE char *origin = preview_origin(previews, request, &address);
    AUTO_FREE char *subject = alloc_format("%u", address.port);
    AUTO_FREE char *grant =
        link_grant_write(previews, found.record, subject, expires_us, caller, err);
    if (!grant)
        return NULL;
    return json_pack("{so si ss}", "url", write_url(origin, wish.path, grant), "port", address.port,
                     "expires_at", clock_format(expires_us).text);
}
