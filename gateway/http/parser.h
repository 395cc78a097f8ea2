#pragma once

#include "gateway/http/head.h"
#include "protocol/base/buffer.h"

#define HTTP_MAX_TARGET_BYTES (8 * KIB)
#define HTTP_MAX_HEAD_BYTES (64 * KIB) /* also for a chunk's framing, and for trailers */
#define HTTP_MAX_HEADERS 128

/* Turns a connection's bytes into requests, one after another. It does no I/O. */
struct http_parser;

enum http_parse_step {
    HTTP_PARSE_MORE,   /* all of the input was used */
    HTTP_PARSE_HEAD,   /* a head is complete: take it */
    HTTP_PARSE_END,    /* so is its body, if it had any; the next byte starts a new request */
    HTTP_PARSE_FAILED, /* for good: see http_parser_fault */
};

/* How to answer. The message never quotes the request. */
struct http_fault {
    int status;
    const char *reason;
    char message[160];
};

struct http_parser *http_parser_new(void);
void http_parser_free(struct http_parser *parser);

/* Parses up to the next step, which may need no input, and sets `*used`. Body bytes are appended
 * to `body`, or dropped if that is NULL. */
enum http_parse_step http_parser_feed(struct http_parser *parser, struct bytes input, size_t *used,
                                      struct buffer *body);

/* The caller clears it. */
struct http_head http_parser_take_head(struct http_parser *parser);

/* Whether a request has begun and not ended. Blank lines between requests begin none. */
bool http_parser_is_busy(const struct http_parser *parser);

const struct http_fault *http_parser_fault(const struct http_parser *parser);
