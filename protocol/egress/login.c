#include "protocol/egress/login.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"

enum {
    MAX_LOGIN_BYTES = 4096
};

static void decode(struct bytes text, struct buffer *out)
{
    for (size_t i = 0; i < text.len; i++) {
        char byte = text.data[i];

        if (byte == '%' && i + 2 < text.len && isxdigit((unsigned char)text.data[i + 1]) &&
            isxdigit((unsigned char)text.data[i + 2])) {
            byte = (char)strtol((char[]){text.data[i + 1], text.data[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        buffer_append(out, (struct bytes){&byte, 1});
    }
}

char *egress_login_split(const char *url, char **basic, struct error *err)
{
    const char *mark = strstr(url, "://");
    const char *start = mark ? mark + strlen("://") : url;
    const char *at = strrchr(start, '@');
    AUTO_BUFFER struct buffer login = {0};
    AUTO_BUFFER struct buffer header = {0};

    *basic = NULL;
    if (!at)
        return alloc_string(url);

    struct bytes written = {start, (size_t)(at - start)};
    if (memchr(start, '/', written.len) || written.len > MAX_LOGIN_BYTES) {
        error_set(err, ERROR_INVALID,
                  "a URL's user and password have at most %d bytes, with / written as %%2F",
                  MAX_LOGIN_BYTES);
        return NULL;
    }
    decode(written, &login);
    if (!memchr(start, ':', written.len))
        buffer_add(&login, ":");
    buffer_add(&header, "Basic ");
    base64_encode(buffer_bytes(&login), &header);
    *basic = buffer_take(&header);
    return alloc_format("%.*s%s", (int)(start - url), url, at + 1);
}
