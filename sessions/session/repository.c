#include "sessions/session/repository.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/utf8.h"

enum {
    MAX_URL_BYTES = 4096,
    MAX_REF_BYTES = 1024,
};

static bool is_plain(struct bytes text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (iscntrl((unsigned char)text.data[i]))
            return false;
    }
    return utf8_is_valid(text);
}

/* NULL unless the result is plain: a line break would add to what git's helper answers. */
static char *decode(struct bytes text)
{
    AUTO_BUFFER struct buffer out = {0};

    for (size_t i = 0; i < text.len; i++) {
        char byte = text.data[i];

        if (byte == '%' && i + 2 < text.len && isxdigit((unsigned char)text.data[i + 1]) &&
            isxdigit((unsigned char)text.data[i + 2])) {
            byte = (char)strtol((char[]){text.data[i + 1], text.data[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        buffer_append(&out, (struct bytes){&byte, 1});
    }
    return is_plain(buffer_bytes(&out)) ? alloc_string(buffer_bytes(&out).data) : NULL;
}

/* If it is not, a password with a slash in it has probably been taken for a port. */
static bool has_numeric_port(const char *host, const char *end)
{
    const char *bracket = memchr(host, ']', (size_t)(end - host));
    const char *from = bracket ?: host;
    const char *colon = memchr(from, ':', (size_t)(end - from));

    return !colon || colon + 1 + strspn(colon + 1, "0123456789") == end;
}

static bool take_url(struct repository *repository, const char *url, struct error *err)
{
    const char *mark = strstr(url, "://");
    const char *start = mark ? mark + strlen("://") : url;
    const char *end = mark ? strchrnul(start, '/') : url;
    const char *at = memrchr(start, '@', (size_t)(end - start));
    const char *host = at ? at + 1 : start;

    if (mark && (strpbrk(host, "?#") || !has_numeric_port(host, end)))
        return error_set(err, ERROR_INVALID,
                         "\"url\" has a query, a fragment or a bad port; percent-encode any / in a "
                         "password");
    repository->url = alloc_format("%.*s%s", (int)(start - url), url, host);
    if (!at)
        return true;

    const char *colon = memchr(start, ':', (size_t)(at - start));

    repository->origin = alloc_format("%.*s%.*s", (int)(start - url), url, (int)(end - host), host);
    repository->user = decode((struct bytes){start, (size_t)((colon ?: at) - start)});
    repository->password =
        decode(colon ? (struct bytes){colon + 1, (size_t)(at - colon - 1)} : BYTES(""));
    return (repository->user && repository->password) ||
           error_set(err, ERROR_INVALID, "the credentials in \"url\" are not plain text");
}

bool repository_parse(struct repository *repository, const char *url, const char *ref,
                      struct error *err)
{
    repository->ref = alloc_string(ref ?: "");
    ref = repository->ref;
    if (!url[0] || url[0] == '-' || strlen(url) > MAX_URL_BYTES || !is_plain(bytes_of(url)))
        return error_set(err, ERROR_INVALID,
                         "\"url\" must be a repository's address, of at most %d bytes",
                         MAX_URL_BYTES);

    /* With these it would be an option, or a refspec that does more than name one commit. */
    if (ref[0] == '-' || ref[0] == '+' || ref[0] == '^' || strpbrk(ref, " :*?[\\") ||
        strlen(ref) > MAX_REF_BYTES || !is_plain(bytes_of(ref)))
        return error_set(err, ERROR_INVALID, "\"ref\" must name a branch, a tag or a commit");
    return take_url(repository, url, err);
}

struct repository repository_copy(const struct repository *repository)
{
    return (struct repository){alloc_string(repository->url), alloc_string(repository->ref),
                               alloc_string(repository->origin), alloc_string(repository->user),
                               alloc_string(repository->password)};
}

void repository_clear(struct repository *repository)
{
    free(repository->url);
    free(repository->ref);
    free(repository->origin);
    free(repository->user);
    free(repository->password);
    *repository = (struct repository){0};
}
