#pragma once

#include "protocol/base/buffer.h"

#define HTTP_JSON_TYPE "application/json"

/* An answer as it goes on the wire. */
struct http_answer {
    int status;
    const char *content_type; /* or NULL */
    struct bytes body;
    bool is_streamed; /* the body follows, framed as the caller's header lines say */
};

/* Appends a header line, with spaces in place of control characters. */
void http_answer_add_header(struct buffer *lines, const char *name, const char *value);

/* Appends the status line, the standard headers, the caller's `lines` and the blank line. */
void http_answer_format_head(struct buffer *out, const struct http_answer *answer,
                             struct bytes lines);

bool http_status_has_body(int status);

/* The text of {"message": ..., "reason": ...}, which the caller frees. */
char *http_problem_text(const char *reason, const char *message);
