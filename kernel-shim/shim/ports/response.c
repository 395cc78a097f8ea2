#include "kernel-shim/shim/ports/response.h"

#include <strings.h>
#include <sys/param.h>

/* Trailers arrive here too, and are dropped. */
static int on_header_text(llhttp_t *parser, const char *at, size_t len)
{
    struct port_response *response = parser->data;

    if (response->phase == RESPONSE_HEAD)
        buffer_append(&response->headers, (struct bytes){at, len});
    return HPE_OK;
}

static int on_name_end(llhttp_t *parser)
{
    return on_header_text(parser, "", 1);
}

static int on_value_end(llhttp_t *parser)
{
    struct port_response *response = parser->data;

    response->header_count++;
    return on_header_text(parser, "", 1);
}

static int on_head_end(llhttp_t *parser)
{
    return HPE_PAUSED;
}

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
    struct port_response *response = parser->data;

    buffer_append(&response->body, (struct bytes){at, len});
    return HPE_OK;
}

static int on_message_end(llhttp_t *parser)
{
    struct port_response *response = parser->data;

    response->is_complete = true;
    return HPE_PAUSED;
}

static void await_head(struct port_response *response)
{
    static const llhttp_settings_t settings = {
        .on_header_field = on_header_text,
        .on_header_field_complete = on_name_end,
        .on_header_value = on_header_text,
        .on_header_value_complete = on_value_end,
        .on_headers_complete = on_head_end,
        .on_body = on_body,
        .on_message_complete = on_message_end,
    };

    llhttp_init(&response->parser, HTTP_RESPONSE, &settings);
    response->parser.data = response;
    response->header_count = 0;
    buffer_clear(&response->headers);
}

void port_response_init(struct port_response *response, enum port_request_kind request)
{
    *response = (struct port_response){.request = request};
    await_head(response);
}

void port_response_clear(struct port_response *response)
{
    buffer_clear(&response->headers);
    buffer_clear(&response->body);
}

static void fail(struct port_response *response, const char *why, struct buffer *out)
{
    port_frame_write_failure(out, PORT_BAD_RESPONSE, why);
    response->phase = RESPONSE_OVER;
}

static void end(struct port_response *response, struct buffer *out)
{
    port_frame_write(out, (struct port_frame){.type = PORT_FRAME_END});
    response->phase = RESPONSE_OVER;
}

static void write_data(struct bytes data, struct buffer *out)
{
    if (data.len > 0)
        port_frame_write(out, (struct port_frame){.type = PORT_FRAME_DATA, .body = data});
}

/* The client is never told of a transfer coding, so one that llhttp leaves on would garble it. */
static bool has_other_coding(const struct port_response *response,
                             const struct string_list *headers)
{
    size_t count = 0;

    for (size_t i = 0; i < headers->count; i += 2) {
        if (strcasecmp(headers->items[i], "Transfer-Encoding") != 0)
            continue;
        if (++count > 1 || strchr(headers->items[i + 1], ',') ||
            !(response->parser.flags & F_CHUNKED))
            return true;
    }
    return false;
}

static bool check_head(const struct port_response *response, const struct port_frame *head,
                       struct error *err)
{
    AUTO_STRINGS struct string_list headers = {0};

    if (response->parser.http_major != 1)
        return error_set(err, ERROR_INVALID, "it is not HTTP/1.0 or HTTP/1.1");
    if (head->code == 101 && response->request != PORT_REQUEST_UPGRADE)
        return error_set(err, ERROR_INVALID, "it switches protocols unasked");
    if (response->parser.content_length > INT64_MAX)
        return error_set(err, ERROR_INVALID, "its Content-Length is too large");
    if (!port_frame_read_head(head, &headers, err))
        return false;

    /* A NUL within a value would have split it. */
    if (headers.count != 2 * response->header_count)
        return error_set(err, ERROR_INVALID, "its headers are malformed");
    return !has_other_coding(response, &headers) ||
           error_set(err, ERROR_INVALID, "its Transfer-Encoding is not \"chunked\"");
}

static void take_head(struct port_response *response, struct buffer *out)
{
    llhttp_t *parser = &response->parser;
    struct port_frame head = {PORT_FRAME_HEAD, parser->status_code,
                              parser->flags & F_CONTENT_LENGTH ? (int64_t)parser->content_length
                                                               : -1,
                              buffer_bytes(&response->headers)};
    struct error err;

    if (head.code / 100 == 1 && head.code != 101) {
        await_head(response);
        return;
    }
    if (!check_head(response, &head, &err)) {
        fail(response, err.message, out);
        return;
    }
    port_frame_write(out, head);
    buffer_clear(&response->headers);
    response->phase = head.code == 101 ? RESPONSE_UPGRADED : RESPONSE_BODY;
    response->ends_at_close = !(parser->flags & (F_CONTENT_LENGTH | F_CHUNKED));
    llhttp_resume(parser);
    if (head.code != 101 && (response->request == PORT_REQUEST_HEAD || head.code == 204 ||
                             head.code == 304 || head.length == 0))
        end(response, out);
}

/* Returns what is left of the input. */
static struct bytes feed_head(struct port_response *response, struct bytes input,
                              struct buffer *out)
{
    size_t used = MIN(input.len, PORT_MAX_HEAD_BYTES - response->head_bytes);
    llhttp_errno_t code = llhttp_execute(&response->parser, input.data, used);

    if (code == HPE_PAUSED)
        used = (size_t)(llhttp_get_error_pos(&response->parser) - input.data);
    response->head_bytes += used;
    if (code == HPE_PAUSED)
        take_head(response, out);
    else if (code != HPE_OK)
        fail(response, llhttp_get_error_reason(&response->parser), out);
    else if (used < input.len)
        fail(response, "its headers exceed 32 KiB", out);
    return bytes_slice(input, used, input.len);
}

static void feed_body(struct port_response *response, struct bytes input, struct buffer *out)
{
    llhttp_errno_t code = llhttp_execute(&response->parser, input.data, input.len);

    write_data(buffer_bytes(&response->body), out);
    buffer_clear(&response->body);
    if (response->is_complete)
        end(response, out);
    else if (code != HPE_OK)
        fail(response, llhttp_get_error_reason(&response->parser), out);
}

void port_response_feed(struct port_response *response, struct bytes input, struct buffer *out)
{
    while (response->phase == RESPONSE_HEAD && input.len > 0)
        input = feed_head(response, input, out);
    if (response->phase == RESPONSE_UPGRADED ||
        (response->phase == RESPONSE_BODY && response->ends_at_close))
        write_data(input, out);
    else if (response->phase == RESPONSE_BODY && input.len > 0)
        feed_body(response, input, out);
}

void port_response_finish(struct port_response *response, bool was_reset, struct buffer *out)
{
    if (response->phase == RESPONSE_OVER)
        return;
    if (response->phase == RESPONSE_UPGRADED || (response->ends_at_close && !was_reset))
        end(response, out);
    else if (response->head_bytes == 0)
        fail(response, "it closed the connection without an answer", out);
    else
        fail(response, "it closed the connection within its answer", out);
}
