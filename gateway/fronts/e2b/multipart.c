#include "gateway/fronts/e2b/multipart.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"

enum {
    MAX_BOUNDARY_BYTES = 70
};

enum state {
    STATE_SKIPPING, /* the preamble, or a part that is no file */
    STATE_AT_BOUNDARY,
    STATE_IN_FILE,
    STATE_OVER,
};

struct multipart {
    char *delimiter;
    enum state state;
    struct buffer input;
    size_t used; /* of the input */
    struct buffer name;
};

static size_t find(struct bytes text, const char *wanted)
{
    const char *found = memmem(text.data, text.len, wanted, strlen(wanted));

    return found ? (size_t)(found - text.data) : text.len;
}

static const char *skip_space(const char *text)
{
    return text + strspn(text, " \t");
}

/* Returns what follows the value, or NULL if its quotes are not closed. Browsers do not escape a
 * backslash and other clients do, so one before anything else stands for itself. */
static const char *read_value(const char *text, struct buffer *value)
{
    if (*text != '"') {
        buffer_append(value, (struct bytes){text, strcspn(text, "; \t")});
        return text + value->len;
    }
    for (text++; *text != '"'; text++) {
        if (*text == '\0')
            return NULL;
        text += text[0] == '\\' && (text[1] == '\\' || text[1] == '"');
        buffer_append(value, (struct bytes){text, 1});
    }
    return text + 1;
}

/* Sets `found` to one parameter of a header, as in `form-data; name="file"`. It stays empty if
 * there is none. */
static bool read_parameter(const char *header, const char *name, struct buffer *found)
{
    for (const char *at = strchrnul(header, ';'); *at == ';'; at = skip_space(at)) {
        const char *key = skip_space(at + 1);
        size_t len = strcspn(key, "=;");
        AUTO_BUFFER struct buffer value = {0};

        at = key[len] == '=' ? read_value(key + len + 1, &value) : key + len;
        if (!at)
            return false;
        if (len == strlen(name) && strncasecmp(key, name, len) == 0 && found->len == 0)
            buffer_append(found, buffer_bytes(&value));
    }
    return true;
}

struct multipart *multipart_new(const char *content_type, struct error *err)
{
    AUTO_BUFFER struct buffer boundary = {0};

    if (!read_parameter(content_type, "boundary", &boundary) || boundary.len == 0 ||
        boundary.len > MAX_BOUNDARY_BYTES) {
        error_set(err, ERROR_INVALID, "Content-Type needs a boundary of 1 to %d bytes",
                  MAX_BOUNDARY_BYTES);
        return NULL;
    }

    struct multipart *multipart = alloc_zeroed(sizeof(*multipart));
    multipart->delimiter = alloc_format("\r\n--%s", boundary.data);
    buffer_add(&multipart->input, "\r\n"); /* so that the first boundary looks like the others */
    return multipart;
}

void multipart_free(struct multipart *multipart)
{
    if (!multipart)
        return;
    free(multipart->delimiter);
    buffer_clear(&multipart->input);
    buffer_clear(&multipart->name);
    free(multipart);
}

void multipart_feed(struct multipart *multipart, struct bytes input)
{
    buffer_drop(&multipart->input, multipart->used);
    multipart->used = 0;
    if (multipart->state != STATE_OVER)
        buffer_append(&multipart->input, input);
}

static struct bytes unread(const struct multipart *multipart)
{
    return bytes_slice(buffer_bytes(&multipart->input), multipart->used, multipart->input.len);
}

/* Takes what is sure to come before the next delimiter; if that is nothing, the delimiter too. */
static enum part_step take_content(struct multipart *multipart, struct bytes *bytes)
{
    struct bytes rest = unread(multipart);
    size_t len = strlen(multipart->delimiter);
    size_t at = find(rest, multipart->delimiter);

    if (rest.len < len)
        return PARTS_HUNGRY;
    if (at == 0) {
        multipart->used += len;
        multipart->state = STATE_AT_BOUNDARY;
        return PART_ENDS;
    }
    *bytes = bytes_slice(rest, 0, at < rest.len ? at : rest.len - len + 1);
    multipart->used += bytes->len;
    return PART_DATA;
}

/* These are the only escapes that forms make. */
static void add_unescaped(struct buffer *out, struct bytes name)
{
    static const char *const escapes[][2] = {{"%22", "\""}, {"%0D", "\r"}, {"%0A", "\n"}};

    while (name.len > 0) {
        size_t i = 0;

        while (i < ARRAY_LEN(escapes) && !bytes_starts_with(name, escapes[i][0]))
            i++;

        bool is_escape = i < ARRAY_LEN(escapes);
        buffer_append(out, is_escape ? bytes_of(escapes[i][1]) : bytes_slice(name, 0, 1));
        name = bytes_slice(name, is_escape ? strlen(escapes[i][0]) : 1, name.len);
    }
}

/* `head` starts with the line ending of the boundary. */
static bool read_head(struct multipart *multipart, struct bytes head, struct error *err)
{
    static const char wanted[] = "\r\nContent-Disposition:";
    AUTO_FREE char *text = alloc_substring(head.data, head.len);
    AUTO_BUFFER struct buffer field = {0};
    AUTO_BUFFER struct buffer name = {0};
    char *disposition = strcasestr(text, wanted);

    if (memchr(head.data, '\0', head.len))
        return error_set(err, ERROR_INVALID, "a part's headers hold a NUL");
    if (!disposition)
        return error_set(err, ERROR_INVALID, "a part has no Content-Disposition");
    disposition += strlen(wanted);
    disposition[find(bytes_of(disposition), "\r\n")] = '\0';
    if (!read_parameter(disposition, "name", &field) ||
        !read_parameter(disposition, "filename", &name))
        return error_set(err, ERROR_INVALID, "a part's Content-Disposition lacks a closing quote");
    buffer_clear(&multipart->name);
    add_unescaped(&multipart->name, buffer_bytes(&name));
    multipart->state = bytes_is(buffer_bytes(&field), "file") ? STATE_IN_FILE : STATE_SKIPPING;
    return true;
}

static enum part_step fail(struct error *err, const char *why)
{
    error_set(err, ERROR_INVALID, "%s", why);
    return PARTS_FAILED;
}

static enum part_step take_head(struct multipart *multipart, struct error *err)
{
    struct bytes rest = unread(multipart);

    if (bytes_starts_with(rest, "--")) {
        multipart->state = STATE_OVER;
        return PARTS_OVER;
    }
    if (rest.len > MULTIPART_MAX_HEADER_BYTES)
        rest.len = MULTIPART_MAX_HEADER_BYTES;

    size_t end = find(rest, "\r\n\r\n");
    if (end == MULTIPART_MAX_HEADER_BYTES)
        return fail(err, "a part's headers are too long");
    if (end == rest.len)
        return PARTS_HUNGRY;

    size_t padding = strspn(rest.data, " \t");
    if (!bytes_starts_with(bytes_slice(rest, padding, rest.len), "\r\n"))
        return fail(err, "something follows a boundary on its line");
    multipart->used += end + strlen("\r\n\r\n");
    return read_head(multipart, bytes_slice(rest, padding, end), err) ? PART_BEGINS : PARTS_FAILED;
}

enum part_step multipart_next(struct multipart *multipart, struct bytes *bytes, struct error *err)
{
    enum part_step step = PARTS_OVER;

    while (multipart->state != STATE_OVER) {
        if (multipart->state == STATE_IN_FILE)
            return take_content(multipart, bytes);
        step = multipart->state == STATE_SKIPPING ? take_content(multipart, bytes)
                                                  : take_head(multipart, err);
        if (step == PARTS_HUNGRY || step == PARTS_FAILED || multipart->state == STATE_IN_FILE)
            break;
    }
    *bytes = buffer_bytes(&multipart->name);
    return step;
}
