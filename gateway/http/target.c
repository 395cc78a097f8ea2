#include "gateway/http/target.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"

/* Returns what precedes the first `separator`, and leaves what follows it in `*rest`. */
static struct bytes cut(struct bytes *rest, char separator)
{
    const char *found = memchr(rest->data, separator, rest->len);
    struct bytes piece = bytes_slice(*rest, 0, found ? (size_t)(found - rest->data) : rest->len);

    *rest = bytes_slice(*rest, found ? piece.len + 1 : piece.len, rest->len);
    return piece;
}

static bool check_characters(struct bytes text, struct error *err)
{
    const unsigned char *s = (const unsigned char *)text.data;

    for (size_t i = 0; i < text.len; i++) {
        if (s[i] <= ' ' || s[i] == 0x7f)
            return error_set(err, ERROR_INVALID, "the URL holds a space or a control character");
        if (s[i] == '#')
            return error_set(err, ERROR_INVALID, "the URL holds a fragment; send # as %%23");
        if (s[i] != '%')
            continue;
        if (text.len - i < 3 || !isxdigit(s[i + 1]) || !isxdigit(s[i + 2]))
            return error_set(err, ERROR_INVALID,
                             "the URL holds a broken escape: %% needs two hex digits");
        if (s[i + 1] == '0' && s[i + 2] == '0')
            return error_set(err, ERROR_INVALID, "the URL holds an escaped NUL");
    }
    return true;
}

/* `plus` is what a + stands for. The escapes have been checked, and no separator is a hex digit. */
static char *decode(struct bytes text, char plus)
{
    char *decoded = alloc_zeroed(text.len + 1);
    char *out = decoded;

    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] == '%') {
            *out++ = (char)strtol((char[]){text.data[i + 1], text.data[i + 2], '\0'}, NULL, 16);
            i += 2;
        } else if (text.data[i] == '+') {
            *out++ = plus;
        } else {
            *out++ = text.data[i];
        }
    }
    return decoded;
}

static void add_decoded(struct string_list *list, struct bytes text, char plus)
{
    AUTO_FREE char *decoded = decode(text, plus);

    string_list_add(list, decoded);
}

char *http_target_decode(struct bytes text, struct error *err)
{
    return check_characters(text, err) ? decode(text, '+') : NULL;
}

/* Proxies may send a whole URL. This moves its authority out of `*path`. */
static bool take_authority(struct http_target *target, struct bytes *path)
{
    static const char *const schemes[] = {"http://", "https://"};

    for (size_t i = 0; i < ARRAY_LEN(schemes); i++) {
        size_t len = strlen(schemes[i]);

        if (path->len <= len || strncasecmp(path->data, schemes[i], len) != 0)
            continue;

        struct bytes rest = bytes_slice(*path, len, path->len);
        struct bytes authority = cut(&rest, '/');

        target->authority = alloc_substring(authority.data, authority.len);
        *path = rest.len > 0 ? bytes_slice(*path, len + authority.len, path->len) : BYTES("/");
        return true;
    }
    return false;
}

bool http_target_parse(struct http_target *target, struct bytes text, struct error *err)
{
    if (!check_characters(text, err))
        return false;

    struct bytes query = text;
    struct bytes path = cut(&query, '?');

    if (!bytes_starts_with(path, "/") && !take_authority(target, &path))
        return error_set(err, ERROR_INVALID, "the URL must start with /");
    target->path = alloc_substring(path.data, path.len);
    if (memchr(text.data, '?', text.len))
        target->query = alloc_substring(query.data, query.len);

    while (path.len > 0) {
        struct bytes segment = cut(&path, '/');

        if (segment.len > 0)
            add_decoded(&target->segments, segment, '+');
    }
    while (query.len > 0) {
        struct bytes value = cut(&query, '&');
        struct bytes name = cut(&value, '=');

        if (name.len > 0) {
            add_decoded(&target->parameters, name, ' ');
            add_decoded(&target->parameters, value, ' ');
        }
    }
    return true;
}

const char *http_target_parameter(const struct http_target *target, const char *name)
{
    for (size_t i = 0; i < target->parameters.count; i += 2) {
        if (strcmp(target->parameters.items[i], name) == 0)
            return target->parameters.items[i + 1];
    }
    return NULL;
}

void http_target_clear(struct http_target *target)
{
    free(target->authority);
    free(target->path);
    free(target->query);
    string_list_clear(&target->segments);
    string_list_clear(&target->parameters);
    *target = (struct http_target){0};
}

char *http_target_escape_path(const char *path)
{
    struct buffer text = {0};

    buffer_add(&text, "");
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        buffer_format(&text, isalnum(*at) || strchr("/-._~", *at) ? "%c" : "%%%02X", *at);
    return buffer_take(&text);
}
