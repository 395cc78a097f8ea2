#include "gateway/server/preview_options.h"

#include <ctype.h>
#include <stdlib.h>

#include "protocol/base/json_field.h"

#define DIGITS "0123456789"

/* An address has no names beneath it, so the last label cannot be a number. */
static bool is_domain(const char *name)
{
    const char *last_label = strrchr(name, '.') ? strrchr(name, '.') + 1 : name;

    return name[0] != '.' && !strstr(name, "..") && last_label[strspn(last_label, DIGITS)] != '\0';
}

static bool parse_domain(struct preview_options *options, const char *text)
{
    bool is_https = bytes_starts_with(bytes_of(text), "https://");
    size_t len = 0;

    if (is_https || bytes_starts_with(bytes_of(text), "http://")) {
        options->is_https = is_https;
        options->has_fixed_port = true;
        text = strstr(text, "://") + strlen("://");
    }
    for (; isalnum((unsigned char)*text) || *text == '-' || *text == '.'; text++) {
        if (len == PREVIEW_MAX_DOMAIN_BYTES)
            return false;
        options->domain[len++] = (char)tolower((unsigned char)*text);
    }
    if (*text == ':') {
        long port = isdigit((unsigned char)text[1]) ? strtol(text + 1, NULL, 10) : 0;

        if (port < 1 || port > UINT16_MAX)
            return false;
        options->port = (uint16_t)port;
        options->has_fixed_port = true;
        text += 1 + strspn(text + 1, DIGITS);
    }
    return is_domain(options->domain) && (!*text || strcmp(text, "/") == 0);
}

static bool read_public_traffic(struct preview_options *options, const json_t *config,
                                struct error *err)
{
    static const char *const names[] = {
        [PUBLIC_BY_KEY] = "by_key", [PUBLIC_BY_ID] = "by_id", [PUBLIC_NONE] = "none"};
    const char *name = names[PUBLIC_BY_KEY];
    bool is_text = json_field_string(config, "e2b_public_traffic", &name, err);

    for (size_t i = 0; is_text && i < ARRAY_LEN(names); i++) {
        if (strcmp(name, names[i]) == 0) {
            options->public_traffic = (enum public_traffic)i;
            return true;
        }
    }
    return error_set(err, ERROR_INVALID,
                     "\"e2b_public_traffic\" must be \"by_key\", \"by_id\" or \"none\"");
}

bool preview_options_read(struct preview_options *options, const json_t *config, struct error *err)
{
    const char *domain = "localhost";

    *options = (struct preview_options){.is_https = json_is_object(json_object_get(config, "tls"))};
    return read_public_traffic(options, config, err) &&
           json_field_string(config, "preview_domain", &domain, err) &&
           (parse_domain(options, domain) ||
            error_set(err, ERROR_INVALID,
                      "\"preview_domain\" must be a domain name, perhaps with a scheme and a port, "
                      "such as example.net or https://example.net:8443"));
}
