#include "gateway/fronts/common/preview_link.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>

#include "gateway/fronts/common/preview_address.h"
#include "gateway/server/token.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"

#define SECOND_US INT64_C(1000000)

enum {
    SIGNATURE_BYTES = 16,
    MAX_EXPIRY_DIGITS = 12,
    MAX_PATH_BYTES = 4096,
};

/* NULL unless the session has a key, and the token is in force. */
static char *write_grant(const struct previews *previews, const struct record *record,
                         uint16_t port, int64_t expiry_s, const char *name)
{
    const char *key = ops_link_key(record);
    struct bytes digest = keyring_digest(&previews->access->keyring, name);
    AUTO_FREE char *terms = alloc_format("%s %u %" PRId64 " ", record->id.text, port, expiry_s);
    unsigned char signature[crypto_auth_hmacsha256_BYTES];
    char text[2 * SIGNATURE_BYTES + 1];
    crypto_auth_hmacsha256_state state;

    if (!key || digest.len == 0)
        return NULL;
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)key, strlen(key));
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)terms, strlen(terms));
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)digest.data, digest.len);
    crypto_auth_hmacsha256_final(&state, signature);
    return alloc_format("%" PRId64 ".%s.%s", expiry_s,
                        sodium_bin2hex(text, sizeof(text), signature, SIGNATURE_BYTES), name);
}

struct owner *preview_link_check(const struct previews *previews, const struct record *record,
                                 uint16_t port, const char *grant, int64_t *expires_us)
{
    size_t digits = strspn(grant, "0123456789");
    const char *dot = grant[digits] == '.' ? strchr(grant + digits + 1, '.') : NULL;

    if (!dot || digits > MAX_EXPIRY_DIGITS)
        return NULL;

    int64_t expiry_s = strtoll(grant, NULL, 10);
    struct owner *maker = keyring_find_by_name(&previews->access->keyring, dot + 1);
    AUTO_FREE char *expected = write_grant(previews, record, port, expiry_s, dot + 1);

    if (!expected || !token_matches(grant, expected) || maker->is_monitor ||
        !owner_may_see(maker, record->owner))
        return NULL;
    *expires_us = expiry_s * SECOND_US;
    return maker;
}

static bool check_wish(const struct preview_wish *wish, struct error *err)
{
    if (wish->port < 1 || wish->port > UINT16_MAX)
        return error_set(err, ERROR_INVALID, "\"port\" must be from 1 to 65535");
    if (wish->expires_s < 1 || wish->expires_s > PREVIEW_LONGEST_EXPIRY_S)
        return error_set(err, ERROR_INVALID, "\"expires_s\" must be from 1 to %d",
                         PREVIEW_LONGEST_EXPIRY_S);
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
    wish.expires_s = wish.expires_s ?: PREVIEW_DEFAULT_EXPIRY_S;
    wish.path = wish.path ?: "/";
    if (!check_wish(&wish, err) || !ops_find(previews->manager, caller, session_id, &found, err))
        return NULL;

    struct preview_address address = {(uint16_t)wish.port, found.record->id};
    int64_t expiry_s = clock_wall_us() / SECOND_US + 1 + wish.expires_s;
    if (!ops_grant_port(previews->manager, caller, &found, address.port, expiry_s * SECOND_US, err))
        return NULL;

    AUTO_FREE char *origin = preview_origin(previews, request, &address);
    AUTO_FREE char *grant =
        write_grant(previews, found.record, address.port, expiry_s, owner_name(caller));
    if (!grant) {
        error_set(err, ERROR_FORBIDDEN, "this token has been revoked");
        return NULL;
    }
    return json_pack("{so si ss}", "url", write_url(origin, wish.path, grant), "port", address.port,
                     "expires_at", clock_format(expiry_s * SECOND_US).text);
}
