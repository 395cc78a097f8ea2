#include "sessions/workspace/replacement.h"

#include <sys/param.h>

#include "protocol/base/utf8.h"

enum {
    MAX_LISTED = 5
};

#define ABSENT ((size_t)-1)

static size_t find(struct bytes text, struct bytes piece, size_t from)
{
    const char *at = memmem(text.data + from, text.len - from, piece.data, piece.len);

    return at ? (size_t)(at - text.data) : ABSENT;
}

static size_t line_at(struct bytes text, size_t offset)
{
    size_t line = 1;

    for (size_t i = 0; i < offset; i++)
        line += text.data[i] == '\n';
    return line;
}

static void add_replacing(struct buffer *out, struct bytes text, struct bytes from, struct bytes to)
{
    size_t done = 0;

    for (size_t at; (at = find(text, from, done)) != ABSENT; done = at + from.len) {
        buffer_append(out, bytes_slice(text, done, at));
        buffer_append(out, to);
    }
    buffer_append(out, bytes_slice(text, done, text.len));
}

static struct bytes with_plain_ends(struct bytes text, struct buffer *room)
{
    add_replacing(room, text, BYTES("\r\n"), BYTES("\n"));
    return buffer_bytes(room);
}

static bool is_ascii(struct bytes text)
{
    for (size_t i = 0; i < text.len; i++) {
        if ((unsigned char)text.data[i] > 127)
            return false;
    }
    return true;
}

static bool check_encoding(const struct replacement *wish, struct bytes text, struct error *err)
{
    if (bytes_starts_with(text, "\xff\xfe") || bytes_starts_with(text, "\xfe\xff"))
        return error_set(err, ERROR_CONFLICT, "it is UTF-16; change it with code");
    if (memchr(text.data, '\0', text.len))
        return error_set(err, ERROR_CONFLICT, "it is binary; change it with code");
    return (is_ascii(wish->old) && is_ascii(wish->new)) || utf8_is_valid(text) ||
           error_set(err, ERROR_CONFLICT,
                     "it is not UTF-8, so only ASCII can be matched or written in it; choose a "
                     "piece that is ASCII, or change it with code that names its encoding");
}

static bool explain_absence(struct bytes text, struct bytes old, struct error *err)
{
    struct bytes start = bytes_trim(old);
    size_t end = find(start, BYTES("\n"), 0);

    start = bytes_trim(bytes_slice(start, 0, end == ABSENT ? start.len : end));

    size_t at = start.len > 0 ? find(text, start, 0) : ABSENT;
    if (at == ABSENT)
        return error_set(err, ERROR_CONFLICT, "\"old\" does not occur in it");
    return error_set(err, ERROR_CONFLICT,
                     "\"old\" does not occur in it, though its first line does, at line %zu; it "
                     "must match exactly, with its spaces and tabs",
                     line_at(text, at));
}

/* Occurrences that overlap count too: either could be the one that is meant. */
static bool check_unique(struct bytes text, struct bytes old, size_t first, struct error *err)
{
    AUTO_BUFFER struct buffer lines = {0};
    size_t count = 0;
    size_t at = first;

    for (; at != ABSENT && count < MAX_LISTED; at = find(text, old, at + 1))
        buffer_format(&lines, "%s%zu", count++ > 0 ? ", " : "", line_at(text, at));
    return count == 1 || error_set(err, ERROR_CONFLICT,
                                   "\"old\" occurs more than once, at lines %s%s; include more of "
                                   "its surroundings, or set \"all\"",
                                   lines.data, at != ABSENT ? " and later" : "");
}

/* Walks the text as it is, in step with the text that is searched. */
struct walk {
    struct bytes text;
    bool joins_ends; /* CR LF is one byte of the searched text */
    size_t at;
    size_t searched_at;
    size_t line_end; /* the first LF from `at`, or the text's length */
    bool is_crlf;    /* of that one or, past the last, of the last */
};

static void walk_to(struct walk *walk, size_t searched_at)
{
    for (; walk->searched_at < searched_at; walk->searched_at++) {
        struct bytes rest = bytes_slice(walk->text, walk->at, walk->text.len);

        walk->at += walk->joins_ends && bytes_starts_with(rest, "\r\n") ? 2 : 1;
    }
}

static bool walk_is_in_crlf(struct walk *walk)
{
    struct bytes text = walk->text;

    if (walk->line_end > walk->at)
        return walk->is_crlf;

    const char *next = memchr(text.data + walk->at, '\n', text.len - walk->at);
    const char *end = next ?: memrchr(text.data, '\n', walk->at);
    walk->line_end = next ? (size_t)(next - text.data) : text.len;
    walk->is_crlf = end && end > text.data && end[-1] == '\r';
    return walk->is_crlf;
}

/* How many bytes the two pieces share at the start, and then at the end. */
static void measure_context(const struct replacement *wish, size_t *before, size_t *after)
{
    struct bytes old = wish->old;
    struct bytes new = wish->new;
    size_t most = MIN(old.len, new.len);

    for (*before = 0; *before < most && old.data[*before] == new.data[*before]; ++*before)
        continue;
    for (*after = 0; *before + *after < most &&
                     old.data[old.len - *after - 1] == new.data[new.len - *after - 1];
         ++*after)
        continue;
}

static bool replace_each(struct walk *walk, struct bytes searched, const struct replacement *wish,
                         struct buffer *out, size_t *count)
{
    AUTO_BUFFER struct buffer crlf = {0};
    size_t copied = 0;
    size_t before;
    size_t after;

    measure_context(wish, &before, &after);

    struct bytes new = bytes_slice(wish->new, before, wish->new.len - after);
    add_replacing(&crlf, new, BYTES("\n"), BYTES("\r\n"));
    for (size_t at; (at = find(searched, wish->old, walk->searched_at)) != ABSENT; ++*count) {
        walk_to(walk, at + before);
        buffer_append(out, bytes_slice(walk->text, copied, walk->at));
        buffer_append(out, walk->joins_ends && walk_is_in_crlf(walk) ? buffer_bytes(&crlf) : new);
        walk_to(walk, at + wish->old.len - after);
        copied = walk->at;
        walk_to(walk, at + wish->old.len);
        if (out->len > REPLACEMENT_MAX_BYTES)
            return false;
    }
    buffer_append(out, bytes_slice(walk->text, copied, walk->text.len));
    return out->len <= REPLACEMENT_MAX_BYTES;
}

/* A BOM is no part of the text, so a piece that quotes the file's start may have it or not. U+FEFF
 * anywhere else is a character like any other. */
static struct replacement without_marks(const struct replacement *wish, struct bytes text)
{
    struct bytes old = utf8_skip_mark(wish->old);
    struct bytes rest = utf8_skip_mark(text);
    AUTO_BUFFER struct buffer plain_old = {0};
    AUTO_BUFFER struct buffer plain_start = {0};

    if (rest.len == text.len)
        return *wish;
    rest = with_plain_ends(bytes_slice(rest, 0, MIN(rest.len, 2 * old.len)), &plain_start);
    if (find(rest, with_plain_ends(old, &plain_old), 0) != 0)
        return *wish;
    return (struct replacement){old, utf8_skip_mark(wish->new), wish->is_everywhere};
}

bool replacement_apply(const struct replacement *wish, struct bytes text, struct buffer *out,
                       struct replacement_result *result, struct error *err)
{
    AUTO_BUFFER struct buffer plain_text = {0};
    AUTO_BUFFER struct buffer plain_old = {0};
    AUTO_BUFFER struct buffer plain_new = {0};
    struct replacement given = without_marks(wish, text);
    struct replacement plain = {with_plain_ends(given.old, &plain_old),
                                with_plain_ends(given.new, &plain_new), wish->is_everywhere};
    struct walk walk = {utf8_skip_mark(text), .joins_ends = !bytes_equal(plain.old, plain.new)};
    const struct replacement *chosen = walk.joins_ends ? &plain : &given;
    struct bytes searched = walk.joins_ends ? with_plain_ends(walk.text, &plain_text) : walk.text;

    if (given.old.len == 0 || bytes_equal(given.old, given.new))
        return error_set(err, ERROR_INVALID, "\"old\" must not be empty, or the same as \"new\"");
    if (!check_encoding(&given, text, err))
        return false;

    size_t first = find(searched, chosen->old, 0);
    if (first == ABSENT)
        return explain_absence(searched, chosen->old, err);
    if (!wish->is_everywhere && !check_unique(searched, chosen->old, first, err))
        return false;
    *result = (struct replacement_result){.line = line_at(searched, first)};
    buffer_append(out, bytes_slice(text, 0, text.len - walk.text.len));
    return replace_each(&walk, searched, chosen, out, &result->count) ||
           error_set(err, ERROR_TOO_LARGE, "it would grow past %zu MiB",
                     REPLACEMENT_MAX_BYTES / MIB);
}
