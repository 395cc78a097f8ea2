#include "kernel-shim/proxy/request.h"

#include <assert.h>
#include <strings.h>

#define SCHEME "http://"

enum {
    PORT_HTTP = 80
};

static struct proxy_request *request_of(llhttp_t *parser)
{
    static_assert(offsetof(struct proxy_request, head) == 0, "the parser points to the head");
    return parser->data;
}

/* Chunks are framed afresh, which drops their extensions. */
static int on_body(llhttp_t *parser, const char *data, size_t len)
{
    struct proxy_request *request = request_of(parser);

    if (len == 0)
        return HPE_OK;
    if (request->chunked)
        buffer_format(request->out, "%zx\r\n", len);
    buffer_append(request->out, (struct bytes){data, len});
    if (request->chunked)
        buffer_add(request->out, "\r\n");
    return HPE_OK;
}

static int on_body_end(llhttp_t *parser)
{
    struct proxy_request *request = request_of(parser);

    if (request->chunked)
        buffer_add(request->out, "0\r\n\r\n");
    request->stage = PROXY_REQUEST_DONE;
    return HPE_PAUSED;
}

void proxy_request_init(struct proxy_request *request)
{
    *request = (struct proxy_request){.stage = PROXY_REQUEST_HEAD};
    proxy_head_init(&request->head, HTTP_REQUEST);
    request->head.settings.on_body = on_body;
    request->head.settings.on_message_complete = on_body_end;
}

void proxy_request_clear(struct proxy_request *request)
{
    proxy_head_clear(&request->head);
}

/* `*rest` gets the path and the query. */
static bool parse_url(const char *url, struct egress_target *target, struct bytes *rest,
                      struct error *err)
{
    if (strncasecmp(url, SCHEME, strlen(SCHEME)) != 0)
        return error_set(err, ERROR_INVALID, "this is a proxy: send an http:// URL, or CONNECT");
    if (strchr(url, '\t'))
        return error_set(err, ERROR_INVALID, "the URL holds a tab");
    url += strlen(SCHEME);

    struct bytes authority = {url, strcspn(url, "/?#")};

    if (memchr(authority.data, '@', authority.len))
        return error_set(err, ERROR_INVALID, "send credentials in a header, not in the URL");
    *rest = (struct bytes){url + authority.len, strcspn(url + authority.len, "#")};
    return egress_target_parse(authority, PORT_HTTP, target, err);
}

/* Admits only framing that every origin reads in the same way. */
static bool read_framing(struct proxy_request *request, struct error *err)
{
    const struct proxy_head *head = &request->head;
    struct bytes length;
    struct bytes coding;
    size_t lengths = proxy_head_find(head, "Content-Length", &length);
    size_t codings = proxy_head_find(head, "Transfer-Encoding", &coding);

    if (lengths + codings > 1)
        return error_set(err, ERROR_INVALID, "the body's length is given more than once");
    if (codings > 0 && (strcasecmp(coding.data, "chunked") != 0 || head->parser.http_minor == 0))
        return error_set(err, ERROR_INVALID, "Transfer-Encoding can only be chunked, in HTTP/1.1");
    request->chunked = codings > 0;
    return true;
}

static bool write_plain_head(struct proxy_request *request, struct error *err)
{
    struct proxy_head *head = &request->head;
    struct buffer *out = request->out;
    struct bytes rest = BYTES("");

    if (!parse_url(buffer_bytes(&head->start).data, &request->target, &rest, err))
        return false;

    buffer_format(out, "%s %s", llhttp_method_name(head->parser.method),
                  bytes_starts_with(rest, "/") ? "" : "/");
    buffer_append(out, rest);
    buffer_format(out, " HTTP/1.%d\r\nHost: %s", head->parser.http_minor,
                  request->target.host.text);
    if (request->target.port != PORT_HTTP)
        buffer_format(out, ":%u", request->target.port);
    buffer_add(out, "\r\n");
    proxy_head_write_fields(head, out);
    buffer_add(out, "Connection: close\r\n\r\n");
    return true;
}

static bool begin_plain(struct proxy_request *request, struct error *err)
{
    if (!read_framing(request, err) || !(request->write_head ?: write_plain_head)(request, err))
        return false;
    request->stage = PROXY_REQUEST_BODY;
    llhttp_resume(&request->head.parser);
    return true;
}

static bool begin_tunnel(struct proxy_request *request, struct error *err)
{
    if (!egress_target_parse(buffer_bytes(&request->head.start), 0, &request->target, err))
        return false;
    request->stage = PROXY_REQUEST_TUNNEL;
    return true;
}

static bool feed_head(struct proxy_request *request, struct bytes *input, struct error *err)
{
    struct proxy_head *head = &request->head;

    if (!proxy_head_feed(head, input, err))
        return false;
    if (!head->complete)
        return true;

    bool is_tunnel = head->parser.method == HTTP_CONNECT && !request->write_head;
    bool begun = is_tunnel ? begin_tunnel(request, err) : begin_plain(request, err);
    proxy_head_clear(head);
    return begun;
}

static bool feed_body(struct proxy_request *request, struct bytes *input, struct error *err)
{
    llhttp_t *parser = &request->head.parser;
    size_t len = input->len;

    if (llhttp_execute(parser, input->data, len) != HPE_OK) {
        if (request->stage != PROXY_REQUEST_DONE)
            return error_set(err, ERROR_INVALID, "%s", llhttp_get_error_reason(parser));
        len = (size_t)(llhttp_get_error_pos(parser) - input->data);
    }
    *input = bytes_slice(*input, len, input->len);
    return true;
}

bool proxy_request_take(struct proxy_request *request, struct bytes *input, struct buffer *out,
                        struct error *err)
{
    request->out = out;
    if (request->stage == PROXY_REQUEST_HEAD && !feed_head(request, input, err))
        return false;
    if (request->stage == PROXY_REQUEST_TUNNEL) {
        buffer_append(out, *input);
        *input = bytes_slice(*input, input->len, input->len);
    }
    return request->stage != PROXY_REQUEST_BODY || feed_body(request, input, err);
}

bool proxy_request_feed(struct proxy_request *request, struct bytes input, struct buffer *out,
                        struct error *err)
{
    return proxy_request_take(request, &input, out, err);
}
