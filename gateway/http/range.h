#pragma once

#include <stdint.h>

/* The part of a body that a Range header asks for. */
struct http_range {
    int status; /* 206 for a part, 416 for none, or 200 for the whole */
    int64_t start;
    int64_t length;
};

/* `header` may be NULL. One that is malformed or lists several ranges is ignored. */
struct http_range http_range_choose(const char *header, int64_t size);
