#include "gateway/server/browser_key.h"

#include <sodium.h>
#include <stdlib.h>

#include "gateway/http/response.h"
#include "gateway/server/token.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/string_list.h"

enum {
    LIFETIME_S = 14 * 86400,
    COOKIE_BYTES = 24,
    COOKIE_DIGITS = 2 * COOKIE_BYTES,
    /* Same-site pages can add cookies of our name, so each is tried. Browsers keep 180 a site. */
    MAX_COOKIES_TRIED = 256,
};

/* Gateways on two ports of one host share their cookies, so the name tells them apart. */
static char *cookie_name(const struct http_request *request)
{
    const char *colon = strrchr(http_request_header(request, "Host") ?: "", ':');
    bool has_port = colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")];

    return has_port ? alloc_format("cellblock-%.5s", colon + 1) : alloc_string("cellblock");
}

static void set_cookie(struct http_request *request, const char *base_url, const char *value,
                       int max_age_s)
{
    /* The page's origin tells of HTTPS even if a proxy has ended it. */
    const char *origin = http_request_header(request, "Origin") ?: "";
    AUTO_FREE char *name = cookie_name(request);
    AUTO_FREE char *cookie = alloc_format(
        "%s=%s; Path=%s/; Max-Age=%d; HttpOnly; SameSite=Strict%s", name, value, base_url,
        max_age_s, bytes_starts_with(bytes_of(origin), "https:") ? "; Secure" : "");

    http_response_header(request, "Set-Cookie", cookie);
}

static char *make_key(struct bytes digest, const char *name, long long expiry_us,
                      const char *cookie)
{
    AUTO_FREE char *text = alloc_format("browser key\n%s\n%lld\n%s", name, expiry_us, cookie);
    unsigned char mac[crypto_generichash_BYTES];
    char digits[2 * sizeof(mac) + 1];

    crypto_generichash(mac, sizeof(mac), (const unsigned char *)text, strlen(text),
                       (const unsigned char *)digest.data, digest.len);
    return alloc_format("%s:%lld:%s", name, expiry_us,
                        sodium_bin2hex(digits, sizeof(digits), mac, sizeof(mac)));
}

char *browser_key_issue(const struct keyring *ring, const struct owner *owner,
                        struct http_request *request, const char *base_url)
{
    unsigned char random[COOKIE_BYTES];
    char cookie[COOKIE_DIGITS + 1];

    randombytes_buf(random, sizeof(random));
    sodium_bin2hex(cookie, sizeof(cookie), random, sizeof(random));
    set_cookie(request, base_url, cookie, LIFETIME_S);
    return make_key(keyring_digest(ring, owner->name), owner->name,
                    clock_wall_us() + LIFETIME_S * INT64_C(1000000), cookie);
}

static const char *presented_key(const struct http_request *request)
{
    return http_request_header(request, BROWSER_KEY_HEADER)
               ?: http_request_query(request, BROWSER_KEY_PARAMETER);
}

bool browser_key_is_presented(const struct http_request *request)
{
    return presented_key(request) != NULL;
}

/* A proxy that speaks HTTP/2 may pass the cookies on in several headers. */
static void list_our_cookies(const struct http_request *request, struct string_list *values)
{
    const struct string_list *headers = &http_request_head(request)->headers;
    AUTO_STRINGS struct string_list pairs = {0};
    AUTO_FREE char *name = cookie_name(request);
    size_t len = strlen(name);

    for (size_t i = 0; i < headers->count; i += 2) {
        if (strcasecmp(headers->items[i], "Cookie") == 0)
            string_list_split(&pairs, headers->items[i + 1], ';');
    }
    for (size_t i = 0; i < pairs.count && values->count < MAX_COOKIES_TRIED; i++) {
        const char *pair = pairs.items[i] + strspn(pairs.items[i], " ");

        if (strncmp(pair, name, len) == 0 && pair[len] == '=' &&
            strlen(pair + len + 1) == COOKIE_DIGITS)
            string_list_add(values, pair + len + 1);
    }
}

/* Of a key that has a colon. */
static long long expiry_of(const char *key)
{
    return strtoll(strchr(key, ':') + 1, NULL, 10);
}

struct owner *browser_key_find_owner(const struct keyring *ring, const struct sign_outs *sign_outs,
                                     const struct http_request *request)
{
    const char *key = presented_key(request);
    const char *colon = key ? strchr(key, ':') : NULL;

    if (!colon)
        return NULL;

    AUTO_FREE char *name = alloc_substring(key, (size_t)(colon - key));
    AUTO_STRINGS struct string_list cookies = {0};
    struct bytes digest = keyring_digest(ring, name);
    long long expiry_us = expiry_of(key);

    if (digest.len == 0 || expiry_us <= clock_wall_us() ||
        sign_outs_include(sign_outs, name, expiry_us))
        return NULL;
    list_our_cookies(request, &cookies);
    for (size_t i = 0; i < cookies.count; i++) {
        AUTO_FREE char *expected = make_key(digest, name, expiry_us, cookies.items[i]);

        if (token_matches(key, expected))
            return keyring_find_by_name(ring, name);
    }
    return NULL;
}

bool browser_key_withdraw(const struct keyring *ring, struct sign_outs *sign_outs,
                          struct http_request *request, const char *base_url, struct error *err)
{
    const struct owner *owner = browser_key_find_owner(ring, sign_outs, request);

    set_cookie(request, base_url, "", 0);
    return !owner ||
           sign_outs_add(sign_outs, owner->name, expiry_of(presented_key(request)), err) ||
           error_wrap(err, "the sign-in has ended, but a restart would bring a copy of it back");
}
