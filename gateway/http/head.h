#pragma once

#include <stdint.h>

#include "gateway/http/target.h"

/* What a request says before its body. Starts as {0}. */
struct http_head {
    const char *method; /* static */
    struct http_target target;
    struct string_list headers; /* a name, its value, the next name... */
    uint64_t content_length;    /* 0 if chunked */
    bool is_chunked;
    bool is_http_1_0;
    bool keeps_alive;
    bool expects_continue;
};

/* Names match whatever their case. */
const char *http_head_header(const struct http_head *head, const char *name);
size_t http_head_count(const struct http_head *head, const char *name);

/* Whether any header called `name` has `item` in its comma-separated list. `compare` is strncmp or
 * strncasecmp. */
bool http_head_lists(const struct http_head *head, const char *name, const char *item,
                     int (*compare)(const char *, const char *, size_t));

void http_head_clear(struct http_head *head);
