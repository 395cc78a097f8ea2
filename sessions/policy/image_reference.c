#include "sessions/policy/image_reference.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/path.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGEST_PREFIX "sha256:"
#define DEFAULT_HOST "docker.io"

enum {
    MAX_REFERENCE_BYTES = 1024,
    DIGEST_DIGITS = 64,
};

static const char *const file_transports[] = {"oci", "oci-archive", "docker-archive"};

bool image_digest_is_valid(const char *text)
{
    return bytes_starts_with(bytes_of(text), DIGEST_PREFIX) &&
           strlen(text) == strlen(DIGEST_PREFIX) + DIGEST_DIGITS &&
           strspn(text + strlen(DIGEST_PREFIX), "0123456789abcdef") == DIGEST_DIGITS;
}

static bool is_made_of(const char *text, const char *characters, bool is_pattern)
{
    for (const char *each = text; *each; each++) {
        if (!strchr(characters, *each) && !(is_pattern && *each == '*'))
            return false;
    }
    return text[0] && text[0] != '-' && text[0] != '.';
}

/* Ends `text` at `mark`, which may be NULL, and returns a copy of what followed. */
static char *cut(char *mark)
{
    if (!mark)
        return NULL;
    *mark = '\0';
    return alloc_string(mark + 1);
}

static bool read_file(struct image_reference *reference, char *text, const char *base,
                      bool is_pattern, struct error *err)
{
    reference->tag = cut(strchr(text, ':'));
    if (!text[0] || (text[0] != '/' && !base))
        return error_set(err, ERROR_INVALID, "expected an absolute path on the gateway's host");
    reference->name = path_resolve(base ? base : "/", text);
    return !reference->tag || is_made_of(reference->tag, LOWER UPPER "._-:/@+", is_pattern) ||
           error_set(err, ERROR_INVALID, "what follows the path is not a tag");
}

static void split_host(struct image_reference *reference, char *text)
{
    size_t len = strcspn(text, "/");
    AUTO_FREE char *first = alloc_substring(text, len);
    bool has_host = text[len] && (strpbrk(first, ".:") || strcmp(first, "localhost") == 0 ||
                                  strcmp(first, "*") == 0);
    char *name = has_host ? text + len + 1 : text;

    for (char *letter = first; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    reference->host =
        alloc_string(has_host && strcmp(first, "index." DEFAULT_HOST) != 0 ? first : DEFAULT_HOST);
    reference->tag = cut(strchr(name, ':'));

    bool is_official = strcmp(reference->host, DEFAULT_HOST) == 0 && name[0] &&
                       !strchr(name, '/') && strcmp(name, "*") != 0;
    reference->name = alloc_format("%s%s", is_official ? "library/" : "", name);
}

static bool is_host(const char *text, bool is_pattern)
{
    const char *port = strchr(text, ':');

    return port != text && is_made_of(text, LOWER ".-:", is_pattern) &&
           (!port || is_made_of(port + 1, "0123456789", is_pattern));
}

static bool read_remote(struct image_reference *reference, char *text, bool is_pattern,
                        struct error *err)
{
    reference->transport = "docker";
    reference->digest = cut(strchr(text, '@'));
    split_host(reference, text);
    if (!is_host(reference->host, is_pattern) ||
        !is_made_of(reference->name, LOWER "._-/", is_pattern) || reference->name[0] == '/' ||
        strstr(reference->name, "/.") || strstr(reference->name, "//") ||
        bytes_ends_with(bytes_of(reference->name), "/") ||
        (reference->tag && !is_made_of(reference->tag, LOWER UPPER "._-", is_pattern)) ||
        (reference->digest && !image_digest_is_valid(reference->digest)))
        return error_set(err, ERROR_INVALID,
                         "expected [HOST/]NAME[:TAG][@sha256:HEX] with NAME in lower case, "
                         "oci:PATH, oci-archive:PATH or docker-archive:PATH");
    if (reference->digest)
        free(TAKE(reference->tag));
    else if (!reference->tag && !is_pattern)
        reference->tag = alloc_string("latest");
    return true;
}

/* The one with which `text` begins, before a colon; or NULL. */
static const char *find_transport(const char *text)
{
    size_t len = strcspn(text, ":");

    for (size_t i = 0; text[len] && i < ARRAY_LEN(file_transports); i++) {
        if (strlen(file_transports[i]) == len && memcmp(text, file_transports[i], len) == 0)
            return file_transports[i];
    }
    return NULL;
}

static bool read_either(struct image_reference *reference, const char *given, const char *base,
                        bool is_pattern, struct error *err)
{
    if (strlen(given) > MAX_REFERENCE_BYTES)
        return error_set(err, ERROR_INVALID, "it is over %d bytes", MAX_REFERENCE_BYTES);

    AUTO_FREE char *text = alloc_string(is_pattern && strcmp(given, "*") == 0 ? "*/*" : given);
    size_t len = strcspn(text, ":");

    reference->transport = find_transport(text);
    if (reference->transport)
        return read_file(reference, text + len + 1, base, is_pattern, err);
    return read_remote(reference,
                       bytes_starts_with(bytes_of(text), "docker://") ? text + len + 3 : text,
                       is_pattern, err);
}

bool image_reference_read(struct image_reference *reference, const char *text, const char *base,
                          struct error *err)
{
    return read_either(reference, text, base, false, err) || error_wrap(err, "\"%.200s\"", text);
}

bool image_pattern_read(struct image_reference *pattern, const char *text, const char *base,
                        struct error *err)
{
    return read_either(pattern, text, base, true, err) || error_wrap(err, "\"%.200s\"", text);
}

static bool part_matches(const char *pattern, const char *text)
{
    return !pattern || fnmatch(pattern, text ? text : "", 0) == 0;
}

bool image_pattern_matches(const struct image_reference *pattern,
                           const struct image_reference *reference)
{
    return strcmp(pattern->transport, reference->transport) == 0 &&
           part_matches(pattern->host, reference->host) &&
           part_matches(pattern->name, reference->name) &&
           part_matches(pattern->tag, reference->tag) &&
           part_matches(pattern->digest, reference->digest);
}

char *image_reference_format(const struct image_reference *reference)
{
    AUTO_BUFFER struct buffer text = {0};

    /* A registry may have the name of a transport, as in oci:5000/a. */
    if (reference->host)
        buffer_format(&text, "%s%s/%s", find_transport(reference->host) ? "docker://" : "",
                      reference->host, reference->name);
    else
        buffer_format(&text, "%s:%s", reference->transport, reference->name);
    if (reference->digest)
        buffer_format(&text, "@%s", reference->digest);
    else if (reference->tag)
        buffer_format(&text, ":%s", reference->tag);
    return buffer_take(&text);
}

void image_reference_clear(struct image_reference *reference)
{
    free(reference->host);
    free(reference->name);
    free(reference->tag);
    free(reference->digest);
    *reference = (struct image_reference){0};
}
