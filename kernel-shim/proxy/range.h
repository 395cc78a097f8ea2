#pragma once

#include <stdint.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* A request for one range of bytes. Were it passed on as it is, code could read an echoed secret in
 * pieces too small to be recognized. So the host is asked for a margin on each side, which is cut
 * off again after masking. */
struct proxy_range {
    int64_t first; /* -1 for the last `last` bytes */
    int64_t last;  /* -1 for all that follow `first` */
    int64_t margin;
};

/* False unless `text`, a value of Range, is one range of bytes. */
bool proxy_range_parse(const char *text, size_t margin, struct proxy_range *range);

/* Appends the header that the host is to get. */
void proxy_range_write(const struct proxy_range *range, struct buffer *out);

/* The part of a 206's body that the client gets. */
struct proxy_cut {
    int64_t skipped;
    int64_t kept; /* 0 if the range lies past the end */
};

/* Reads the host's Content-Range, and appends the client's to `out`. */
bool proxy_range_cut(const struct proxy_range *range, const char *content_range,
                     struct proxy_cut *cut, struct buffer *out, struct error *err);
