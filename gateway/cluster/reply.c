#include "gateway/cluster/reply.h"

#include "protocol/base/alloc.h"

/* Trailers arrive here too, and are dropped. */
static int collect(struct reply *reply, struct buffer *text, struct bytes piece)
{
    if (reply->status != 0)
        return HPE_OK;
    reply->head_bytes += piece.len;
    if (reply->head_bytes > HTTP_MAX_HEAD_BYTES)
        return HPE_USER;
    buffer_append(text, piece);
    return HPE_OK;
}

static int on_header_field(llhttp_t *llhttp, const char *at, size_t len)
{
    struct reply *reply = llhttp->data;

    return collect(reply, &reply->name, (struct bytes){at, len});
}

static int on_header_value(llhttp_t *llhttp, const char *at, size_t len)
{
    struct reply *reply = llhttp->data;

    return collect(reply, &reply->value, (struct bytes){at, len});
}

static int on_header_value_complete(llhttp_t *llhttp)
{
    struct reply *reply = llhttp->data;
    AUTO_FREE char *name = buffer_take(&reply->name);
    AUTO_FREE char *value = buffer_take(&reply->value);

    if (reply->status != 0)
        return HPE_OK;
    if (reply->head.headers.count / 2 == HTTP_MAX_HEADERS)
        return -1;
    string_list_add(&reply->head.headers, name);
    string_list_add(&reply->head.headers, value);
    return HPE_OK;
}

/* No request invites an interim answer, and a node always says where a body ends. */
static int on_headers_complete(llhttp_t *llhttp)
{
    struct reply *reply = llhttp->data;
    int status = llhttp->status_code;

    if ((status < 200 && status != 101) || status > 599 || llhttp->content_length > INT64_MAX)
        return -1;
    reply->has_no_body |= status == 101 || status == 204 || status == 304;
    if (!reply->has_no_body &&
        (llhttp_message_needs_eof(llhttp) || (llhttp->upgrade && status != 101)))
        return -1;
    reply->status = status;
    reply->head.content_length = llhttp->content_length;
    reply->head.is_chunked = llhttp->flags & F_CHUNKED;
    reply->head.keeps_alive = llhttp_should_keep_alive(llhttp);
    reply->step = HTTP_PARSE_HEAD;
    return HPE_PAUSED;
}

static int on_body(llhttp_t *llhttp, const char *at, size_t len)
{
    struct reply *reply = llhttp->data;

    buffer_append(reply->body, (struct bytes){at, len});
    return HPE_OK;
}

static int on_message_complete(llhttp_t *llhttp)
{
    struct reply *reply = llhttp->data;

    reply->step = HTTP_PARSE_END;
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_header_field = on_header_field,
    .on_header_value = on_header_value,
    .on_header_value_complete = on_header_value_complete,
    .on_headers_complete = on_headers_complete,
    .on_body = on_body,
    .on_message_complete = on_message_complete,
};

void reply_init(struct reply *reply, bool only_head)
{
    *reply = (struct reply){.has_no_body = only_head, .step = HTTP_PARSE_MORE};
    llhttp_init(&reply->llhttp, HTTP_RESPONSE, &settings);
    reply->llhttp.data = reply;
}

void reply_clear(struct reply *reply)
{
    http_head_clear(&reply->head);
    buffer_clear(&reply->name);
    buffer_clear(&reply->value);
}

enum http_parse_step reply_feed(struct reply *reply, struct bytes input, size_t *used,
                                struct buffer *body)
{
    *used = 0;
    if (reply->step == HTTP_PARSE_HEAD)
        reply->step = reply->has_no_body ? HTTP_PARSE_END : HTTP_PARSE_MORE;
    if (reply->step != HTTP_PARSE_MORE)
        return reply->step;
    reply->body = body;

    llhttp_errno_t code = llhttp_execute(&reply->llhttp, input.data, input.len);

    if (code == HPE_OK) {
        *used = input.len;
    } else if (code == HPE_PAUSED) {
        *used = (size_t)(llhttp_get_error_pos(&reply->llhttp) - input.data);
        llhttp_resume(&reply->llhttp);
    } else {
        reply->step = HTTP_PARSE_FAILED;
    }
    return reply->step;
}
