#include "gateway/fronts/common/preview_address.h"

#include <ctype.h>
#include <strings.h>

#include "protocol/base/alloc.h"

uint16_t preview_parse_port(struct bytes text)
{
    unsigned port = 0;

    if (text.len > strlen("65535") || bytes_starts_with(text, "0"))
        return 0;
    for (size_t i = 0; i < text.len; i++) {
        if (!isdigit((unsigned char)text.data[i]))
            return 0;
        port = 10 * port + (unsigned)(text.data[i] - '0');
    }
    return port <= UINT16_MAX ? (uint16_t)port : 0;
}

static bool is_domain(const struct preview_options *options, const char *text)
{
    size_t len = strlen(options->domain);

    return strcspn(text, ":/") == len && strncasecmp(text, options->domain, len) == 0;
}

static void copy_label(const char *label, size_t len, char *out)
{
    for (size_t i = 0; i < len; i++)
        out[i] = (char)tolower((unsigned char)label[i]);
}

bool preview_address_parse(const struct preview_options *options, const char *host,
                           struct preview_address *address)
{
    if (!host)
        return false;
    if (strstr(host, "://"))
        host = strstr(host, "://") + strlen("://");

    size_t port_len = strspn(host, "0123456789");
    if (port_len == 0 || host[port_len] != '-')
        return false;

    const char *id = host + port_len + 1;
    size_t id_len = sizeof(address->id.text) - 1;
    if (strcspn(id, ".") != id_len || id[id_len] != '.')
        return false;
    *address = (struct preview_address){.port = preview_parse_port((struct bytes){host, port_len})};
    copy_label(id, id_len, address->id.text);

    const char *rest = id + id_len + 1;
    if (!is_domain(options, rest) && strspn(rest, "0123456789abcdefABCDEF") == PREVIEW_KEY_DIGITS &&
        rest[PREVIEW_KEY_DIGITS] == '.') {
        copy_label(rest, PREVIEW_KEY_DIGITS, address->key);
        rest += PREVIEW_KEY_DIGITS + 1;
    }
    return address->port != 0 && uuid_is_valid(address->id.text) && is_domain(options, rest);
}

/* A unix socket's address, and a Host without one, give 0. */
static uint16_t port_of(const char *authority)
{
    const char *colon = strrchr(authority, ':');

    return colon && !bytes_starts_with(bytes_of(authority), "unix:")
               ? preview_parse_port(bytes_of(colon + 1))
               : 0;
}

char *preview_domain(const struct previews *previews, const struct http_request *request)
{
    const struct preview_options *options = previews->options;
    const char *host = request ? http_request_header(request, "Host") : NULL;
    uint16_t port = options->has_fixed_port
                        ? options->port
                        : port_of(host ?: http_server_address(previews->server));

    return port == 0 || port == (options->is_https ? 443 : 80)
               ? alloc_string(options->domain)
               : alloc_format("%s:%u", options->domain, port);
}

char *preview_origin(const struct previews *previews, const struct http_request *request,
                     const struct preview_address *address)
{
    AUTO_FREE char *domain = preview_domain(previews, request);

    return alloc_format("%s://%u-%s.%s%s%s", previews->options->is_https ? "https" : "http",
                        address->port, address->id.text, address->key, address->key[0] ? "." : "",
                        domain);
}
