#include "gateway/http/parser.h"

#include <llhttp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "protocol/base/alloc.h"

#define MALFORMED "malformed_request"

enum {
    AFTER_BODY = -1 /* in place of a previous byte */
};

enum phase {
    PHASE_IDLE,
    PHASE_HEAD,
    PHASE_BODY,
};

struct http_parser {
    llhttp_t llhttp;
    enum phase phase;
    enum http_parse_step step;
    struct http_fault fault;

    struct http_head head;
    struct buffer target;
    struct buffer name;
    struct buffer value;

    /* Framing is everything but the body's own bytes. */
    size_t framing_bytes; /* in a row */
    int previous;
    const char *checked; /* within the input being fed */
    struct buffer *body;
};

/* Returns false. */
PRINTF_LIKE(4)
static bool refuse(struct http_parser *parser, int status, const char *reason, const char *format,
                   ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(parser->fault.message, sizeof(parser->fault.message), format, args);
    va_end(args);
    parser->fault.status = status;
    parser->fault.reason = reason;
    parser->step = HTTP_PARSE_FAILED;
    return false;
}

static const char *line_fault(int previous, char byte)
{
    if (previous == AFTER_BODY && byte != '\r')
        return "a chunk is longer than its stated size";
    if (previous == '\r' && byte != '\n')
        return "a bare CR: lines must end with CR LF";
    if (previous != '\r' && byte == '\n')
        return "a bare LF: lines must end with CR LF";
    if (previous == '\n' && (byte == ' ' || byte == '\t'))
        return "a folded header: lines must not start with white space";
    return NULL;
}

/* llhttp 8 lets through line endings that a proxy in front of us may read differently, and no
 * version limits sizes. */
static bool check_framing(struct http_parser *parser, const char *end)
{
    for (; parser->checked < end; parser->checked++) {
        const char *fault = line_fault(parser->previous, *parser->checked);

        if (fault)
            return refuse(parser, 400, MALFORMED, "%s", fault);
        if (++parser->framing_bytes > HTTP_MAX_HEAD_BYTES)
            return refuse(parser, 431, "headers_too_large", "the %s exceed %zu bytes",
                          parser->phase == PHASE_BODY ? "chunk extensions or trailers" : "headers",
                          HTTP_MAX_HEAD_BYTES);
        parser->previous = (unsigned char)*parser->checked;
    }
    return true;
}

static bool check_host(struct http_parser *parser)
{
    const struct http_head *head = &parser->head;
    const char *host = http_head_header(head, "Host");

    if (!host && !head->is_http_1_0)
        return refuse(parser, 400, MALFORMED, "the Host header is missing");
    if (http_head_count(head, "Host") > 1)
        return refuse(parser, 400, MALFORMED, "the Host header is repeated");
    if (head->target.authority && (!host || strcasecmp(host, head->target.authority) != 0))
        return refuse(parser, 400, MALFORMED, "the URL's host differs from the Host header");
    return true;
}

static bool read_length(struct http_parser *parser)
{
    struct http_head *head = &parser->head;
    const char *coding = http_head_header(head, "Transfer-Encoding");

    head->content_length = parser->llhttp.content_length;
    if (!coding)
        return true;
    if (http_head_header(head, "Content-Length"))
        return refuse(parser, 400, MALFORMED, "Content-Length conflicts with Transfer-Encoding");
    if (head->is_http_1_0)
        return refuse(parser, 400, MALFORMED, "Transfer-Encoding needs HTTP/1.1");
    if (http_head_count(head, "Transfer-Encoding") > 1 || strcasecmp(coding, "chunked") != 0 ||
        !(parser->llhttp.flags & F_CHUNKED))
        return refuse(parser, 501, "unsupported_encoding",
                      "the only Transfer-Encoding supported is chunked");
    head->is_chunked = true;
    return true;
}

static bool read_expectation(struct http_parser *parser)
{
    const char *expectation = http_head_header(&parser->head, "Expect");

    if (!expectation || !*expectation || parser->head.is_http_1_0)
        return true;
    if (strcasecmp(expectation, "100-continue") != 0)
        return refuse(parser, 417, "unsupported_expectation",
                      "the only Expect supported is 100-continue");
    parser->head.expects_continue = true;
    return true;
}

static bool refuse_version(struct http_parser *parser)
{
    return refuse(parser, 505, "unsupported_version", "only HTTP/1.0 and HTTP/1.1 are supported");
}

static bool finish_head(struct http_parser *parser)
{
    struct http_head *head = &parser->head;
    struct error err;

    if (parser->llhttp.http_major != 1)
        return refuse_version(parser);
    head->method = llhttp_method_name((llhttp_method_t)parser->llhttp.method);
    head->is_http_1_0 = parser->llhttp.http_minor == 0;
    head->keeps_alive = llhttp_should_keep_alive(&parser->llhttp);
    if (parser->llhttp.method == HTTP_CONNECT)
        return refuse(parser, 501, "unsupported_method", "CONNECT is not supported");
    if (!http_target_parse(&head->target, buffer_bytes(&parser->target), &err))
        return refuse(parser, 400, "invalid_url", "%s", err.message);

    buffer_clear(&parser->target);
    parser->phase = PHASE_BODY;
    parser->framing_bytes = 0;
    return check_host(parser) && read_length(parser) && read_expectation(parser);
}

static int on_message_begin(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;

    parser->phase = PHASE_HEAD;
    return HPE_OK;
}

static int on_url(llhttp_t *llhttp, const char *at, size_t len)
{
    struct http_parser *parser = llhttp->data;

    if (parser->target.len + len > HTTP_MAX_TARGET_BYTES) {
        refuse(parser, 414, "url_too_long", "the URL exceeds %zu bytes", HTTP_MAX_TARGET_BYTES);
        return HPE_USER;
    }
    buffer_append(&parser->target, (struct bytes){at, len});
    return HPE_OK;
}

/* Trailers arrive here too. They are dropped, so that they cannot pass for headers. */
static int collect(struct http_parser *parser, struct buffer *text, const char *at, size_t len)
{
    if (!check_framing(parser, at + len))
        return HPE_USER;
    if (parser->phase == PHASE_HEAD)
        buffer_append(text, (struct bytes){at, len});
    return HPE_OK;
}

static int on_header_field(llhttp_t *llhttp, const char *at, size_t len)
{
    struct http_parser *parser = llhttp->data;

    return collect(parser, &parser->name, at, len);
}

static int on_header_value(llhttp_t *llhttp, const char *at, size_t len)
{
    struct http_parser *parser = llhttp->data;

    return collect(parser, &parser->value, at, len);
}

static int on_header_value_complete(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;
    AUTO_FREE char *name = buffer_take(&parser->name);
    AUTO_FREE char *value = buffer_take(&parser->value);

    if (parser->phase != PHASE_HEAD)
        return HPE_OK;
    if (parser->head.headers.count / 2 == HTTP_MAX_HEADERS) {
        refuse(parser, 431, "headers_too_large", "there are over %d headers", HTTP_MAX_HEADERS);
        return -1;
    }
    if (!*name || strpbrk(name, " \t")) {
        refuse(parser, 400, MALFORMED, "a header's name is empty or holds white space");
        return -1;
    }
    for (size_t len = strlen(value); len > 0 && strchr(" \t", value[len - 1]); len--)
        value[len - 1] = '\0';
    string_list_add(&parser->head.headers, name);
    string_list_add(&parser->head.headers, value);
    return HPE_OK;
}

static int on_headers_complete(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;

    parser->step = HTTP_PARSE_HEAD;
    return HPE_PAUSED;
}

static int on_body(llhttp_t *llhttp, const char *at, size_t len)
{
    struct http_parser *parser = llhttp->data;

    if (!check_framing(parser, at))
        return HPE_USER;
    if (len == 0)
        return HPE_OK;
    if (parser->body)
        buffer_append(parser->body, (struct bytes){at, len});
    parser->checked = at + len;
    parser->previous = AFTER_BODY;
    parser->framing_bytes = 0;
    return HPE_OK;
}

static int on_message_complete(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;

    parser->step = HTTP_PARSE_END;
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_message_begin = on_message_begin,
    .on_url = on_url,
    .on_header_field = on_header_field,
    .on_header_value = on_header_value,
    .on_header_value_complete = on_header_value_complete,
    .on_headers_complete = on_headers_complete,
    .on_body = on_body,
    .on_message_complete = on_message_complete,
};

/* Starting afresh also makes llhttp forget an upgrade that was offered and not taken. */
static void await_request(struct http_parser *parser)
{
    llhttp_init(&parser->llhttp, HTTP_REQUEST, &settings);
    parser->llhttp.data = parser;
    parser->phase = PHASE_IDLE;
    parser->framing_bytes = 0;
    parser->previous = 0;
}

static void explain_error(struct http_parser *parser, llhttp_errno_t code, struct bytes input)
{
    const char *end = input.data + input.len;
    const char *at = llhttp_get_error_pos(&parser->llhttp);

    if (parser->phase != PHASE_BODY && bytes_starts_with(input, "\x16\x03"))
        refuse(parser, 400, MALFORMED, "this port speaks plain HTTP, not TLS");
    else if (code == HPE_PAUSED_H2_UPGRADE)
        refuse_version(parser);
    else if (check_framing(parser, at && at < end ? at + 1 : end))
        refuse(parser, 400, MALFORMED, "malformed HTTP: %s",
               llhttp_get_error_reason(&parser->llhttp));
}

struct http_parser *http_parser_new(void)
{
    struct http_parser *parser = alloc_zeroed(sizeof(*parser));

    await_request(parser);
    return parser;
}

void http_parser_free(struct http_parser *parser)
{
    if (!parser)
        return;
    http_head_clear(&parser->head);
    buffer_clear(&parser->target);
    buffer_clear(&parser->name);
    buffer_clear(&parser->value);
    free(parser);
}

enum http_parse_step http_parser_feed(struct http_parser *parser, struct bytes input, size_t *used,
                                      struct buffer *body)
{
    *used = 0;
    if (parser->step == HTTP_PARSE_FAILED)
        return HTTP_PARSE_FAILED;
    parser->step = HTTP_PARSE_MORE;
    parser->checked = input.data;
    parser->body = body;

    llhttp_errno_t code = llhttp_execute(&parser->llhttp, input.data, input.len);

    if (parser->step == HTTP_PARSE_FAILED)
        return HTTP_PARSE_FAILED;
    if (code != HPE_OK && code != HPE_PAUSED) {
        explain_error(parser, code, input);
        return HTTP_PARSE_FAILED;
    }

    *used =
        code == HPE_OK ? input.len : (size_t)(llhttp_get_error_pos(&parser->llhttp) - input.data);
    llhttp_resume(&parser->llhttp);
    check_framing(parser, input.data + *used);
    if (parser->step == HTTP_PARSE_HEAD)
        finish_head(parser);
    else if (parser->step == HTTP_PARSE_END)
        await_request(parser);
    return parser->step;
}

struct http_head http_parser_take_head(struct http_parser *parser)
{
    struct http_head head = parser->head;

    parser->head = (struct http_head){0};
    return head;
}

bool http_parser_is_busy(const struct http_parser *parser)
{
    return parser->phase != PHASE_IDLE;
}

const struct http_fault *http_parser_fault(const struct http_parser *parser)
{
    return &parser->fault;
}
