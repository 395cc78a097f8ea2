#include "kernel-shim/proxy/range.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

enum {
    MAX_DIGITS = 18 /* so that no sum overflows */
};

static bool skip(const char **text, const char *word)
{
    bool is_there = strncasecmp(*text, word, strlen(word)) == 0;

    *text += is_there ? strlen(word) : 0;
    return is_there;
}

/* -1 if there is none. */
static int64_t take_number(const char **text)
{
    size_t len = strspn(*text, "0123456789");

    if (len == 0 || len > MAX_DIGITS)
        return -1;
    *text += len;
    return strtoll(*text - len, NULL, 10);
}

static bool take_span(const char **text, int64_t *first, int64_t *last)
{
    *first = take_number(text);

    bool has_dash = skip(text, "-");
    *last = take_number(text);
    return has_dash;
}

bool proxy_range_parse(const char *text, size_t margin, struct proxy_range *range)
{
    *range = (struct proxy_range){.margin = (int64_t)margin};
    if (!skip(&text, "bytes=") || !take_span(&text, &range->first, &range->last) ||
        text[strspn(text, " \t")])
        return false;
    return range->first < 0 ? range->last > 0 : range->last < 0 || range->last >= range->first;
}

void proxy_range_write(const struct proxy_range *range, struct buffer *out)
{
    buffer_add(out, "Range: bytes=");
    if (range->first >= 0)
        buffer_format(out, "%" PRId64, MAX(range->first - range->margin, 0));
    buffer_add(out, "-");
    if (range->last >= 0)
        buffer_format(out, "%" PRId64, range->last + range->margin);
    buffer_add(out, "\r\n");
}

bool proxy_range_cut(const struct proxy_range *range, const char *content_range,
                     struct proxy_cut *cut, struct buffer *out, struct error *err)
{
    const char *text = content_range;
    int64_t start = -1;
    int64_t end = -1;

    if (!skip(&text, "bytes ") || !take_span(&text, &start, &end) || start < 0 || end < start ||
        !skip(&text, "/"))
        return error_set(err, ERROR_INVALID, "its Content-Range is malformed");

    int64_t total = take_number(&text);
    if (total >= 0 && range->first >= total) {
        *cut = (struct proxy_cut){0};
        buffer_format(out, "Content-Range: bytes */%" PRId64 "\r\n", total);
        return true;
    }

    /* A host may send less than it was asked for, and an edge of that may lie within a secret. */
    int64_t first = range->first >= 0 ? range->first : end + 1 - range->last;
    int64_t last = end + 1 == total ? end : end - range->margin;

    first = MAX(first, start == 0 ? 0 : start + range->margin);
    if (range->first >= 0 && range->last >= 0)
        last = MIN(last, range->last);
    if (first > last)
        return error_set(err, ERROR_INVALID, "it sent another range than was asked for");
    *cut = (struct proxy_cut){first - start, last + 1 - first};
    buffer_format(out, "Content-Range: bytes %" PRId64 "-%" PRId64 "/", first, last);
    if (total >= 0)
        buffer_format(out, "%" PRId64 "\r\n", total);
    else
        buffer_add(out, "*\r\n");
    return true;
}
