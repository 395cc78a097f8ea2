#pragma once

#include <llhttp.h>

#include "gateway/http/parser.h"

/* Reads one answer of another node. It does no I/O. */
struct reply {
    /* Set from HTTP_PARSE_HEAD on. */
    int status;
    struct http_head head; /* its headers, content_length, is_chunked and keeps_alive */
    bool has_no_body;      /* whatever its headers say */

    llhttp_t llhttp;
    enum http_parse_step step;
    struct buffer name;
    struct buffer value;
    size_t head_bytes;
    struct buffer *body;
};

/* `reply` must not move afterwards. `only_head` says that the request was a HEAD. */
void reply_init(struct reply *reply, bool only_head);
void reply_clear(struct reply *reply);

/* As http_parser_feed. It takes no input past the end, and none past the head of a 101. */
enum http_parse_step reply_feed(struct reply *reply, struct bytes input, size_t *used,
                                struct buffer *body);
