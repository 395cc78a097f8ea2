#include "gateway/client/address.h"

#include <curl/curl.h>
#include <stdlib.h>

#include "gateway/http/host.h"
#include "protocol/base/alloc.h"
#include "protocol/base/bytes.h"

#define UNIX_PREFIX "unix:"

static void release_url(CURLU **url)
{
    curl_url_cleanup(*url);
}

/* NULL if the URL has no such part. */
static char *part_of(CURLU *url, CURLUPart part)
{
    char *text = NULL;
    char *copy = curl_url_get(url, part, &text, 0) == CURLUE_OK ? alloc_string(text) : NULL;

    curl_free(text);
    return copy;
}

static bool has_part(CURLU *url, CURLUPart part)
{
    AUTO_FREE char *text = part_of(url, part);

    return text != NULL;
}

/* No message quotes the URL, which may hold a secret. */
static bool parse_http(const char *text, struct address *address, struct error *err)
{
    AUTO_FREE char *whole = alloc_format("%s%s", strstr(text, "://") ? "" : "http://", text);
    CLEANUP(release_url) CURLU *url = alloc_check(curl_url());

    if (strncasecmp(whole, "http://", 7) != 0 && strncasecmp(whole, "https://", 8) != 0)
        return error_set(err, ERROR_INVALID, "the URL must start with http://, https:// or unix:");

    CURLUcode code = curl_url_set(url, CURLUPART_URL, whole, 0);
    if (code != CURLUE_OK)
        return error_set(err, ERROR_INVALID, "the URL is malformed: %s", curl_url_strerror(code));
    if (has_part(url, CURLUPART_USER) || strpbrk(whole, "?#")) {
        return error_set(err, ERROR_INVALID,
                         "the URL cannot have a user, a query or a fragment; a token goes in "
                         "CELLBLOCK_TOKEN");
    }

    AUTO_FREE char *host = part_of(url, CURLUPART_HOST);
    address->is_local = host && http_host_is_loopback(host);
    address->base = alloc_check(part_of(url, CURLUPART_URL));
    while (bytes_ends_with(bytes_of(address->base), "/"))
        *strrchr(address->base, '/') = '\0';
    address->name = alloc_string(address->base);
    return true;
}

bool address_parse(const char *url, struct address *address, struct error *err)
{
    if (!bytes_starts_with(bytes_of(url), UNIX_PREFIX))
        return parse_http(url, address, err);
    *address = (struct address){.name = alloc_string(url),
                                .base = alloc_string("http://localhost"),
                                .socket = alloc_string(url + strlen(UNIX_PREFIX)),
                                .is_local = true};
    return true;
}

void address_clear(struct address *address)
{
    free(address->name);
    free(address->base);
    free(address->socket);
    *address = (struct address){0};
}

char *address_escape(const char *text)
{
    char *escaped = alloc_check(curl_easy_escape(NULL, text, 0));
    char *copy = alloc_string(escaped);

    curl_free(escaped);
    return copy;
}

char *address_unescape(const char *text)
{
    int len = 0;
    char *plain = alloc_check(curl_easy_unescape(NULL, text, 0, &len));
    char *copy = strlen(plain) == (size_t)len ? alloc_string(plain) : NULL;

    curl_free(plain);
    return copy;
}
