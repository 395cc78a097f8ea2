#pragma once

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* A request's target, taken apart. Starts as {0}. Decoded text need not be UTF-8. */
struct http_target {
    char *authority; /* only if the target was a whole URL */
    char *path;      /* as sent */
    char *query;     /* as sent, after the ?; NULL if there is none */
    struct string_list segments;
    struct string_list parameters; /* a name, its value, the next name... */
};

/* An error never quotes `text`. Clear the target whether or not this succeeds. */
bool http_target_parse(struct http_target *target, struct bytes text, struct error *err);
const char *http_target_parameter(const struct http_target *target, const char *name);
void http_target_clear(struct http_target *target);

/* Percent-encoded text, by the rules for a path, but not split. The caller frees the result. */
char *http_target_decode(struct bytes text, struct error *err);

/* A path with all but its slashes and plain characters escaped. The caller frees it. */
char *http_target_escape_path(const char *path);
