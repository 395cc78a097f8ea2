#include "gateway/http/range.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

/* -1 if there are no digits. A number that is too large becomes the largest. */
static int64_t take_number(const char **text)
{
    const char *start = *text;

    *text += strspn(start, "0123456789");
    return *text > start ? strtoll(start, NULL, 10) : -1;
}

struct http_range http_range_choose(const char *header, int64_t size)
{
    const struct http_range whole = {200, 0, size};

    if (!header || strncasecmp(header, "bytes=", strlen("bytes=")) != 0)
        return whole;
    header += strlen("bytes=");

    int64_t first = take_number(&header);

    if (*header++ != '-')
        return whole;

    int64_t last = take_number(&header);

    if (*header != '\0' || (last < 0 ? first < 0 : last < first))
        return whole;

    int64_t start = first >= 0 ? first : size - MIN(last, size);
    int64_t end = first >= 0 && last >= 0 && last < size ? last + 1 : size;

    return start < size ? (struct http_range){206, start, end - start}
                        : (struct http_range){416, 0, 0};
}
