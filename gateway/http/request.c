#include "gateway/http/request.h"

#include <assert.h>

#include "gateway/http/connection.h"
#include "protocol/base/alloc.h"
#include "protocol/egress/address.h"

const char *http_request_method(const struct http_request *request)
{
    return request->head.method;
}

const char *http_request_path(const struct http_request *request)
{
    return request->head.target.path;
}

size_t http_request_segment_count(const struct http_request *request)
{
    return request->head.target.segments.count;
}

const char *http_request_segment(const struct http_request *request, size_t index)
{
    const struct string_list *segments = &request->head.target.segments;

    return index < segments->count ? segments->items[index] : NULL;
}

const char *http_request_query(const struct http_request *request, const char *name)
{
    return http_target_parameter(&request->head.target, name);
}

const char *http_request_header(const struct http_request *request, const char *name)
{
    return http_head_header(&request->head, name);
}

const struct http_head *http_request_head(const struct http_request *request)
{
    return &request->head;
}

char *http_request_peer(const struct http_request *request)
{
    union egress_sockaddr peer;
    socklen_t len = sizeof(peer);
    struct egress_address address;

    if (getpeername(socket_fd(http_connection_socket(request->connection)), &peer.any, &len) < 0 ||
        !egress_address_from_sockaddr(&peer.any, &address))
        return NULL;
    return alloc_string(egress_address_format(&address).text);
}

void http_request_read_body(struct http_request *request, size_t max_bytes,
                            void (*done)(struct http_request *request, struct bytes body,
                                         void *context),
                            void *context)
{
    assert(!request->on_body && !request->body_handlers);
    request->max_body_bytes = max_bytes;
    request->on_body = done;
    request->body_context = context;
    http_connection_read_body(request);
}

void http_request_stream_body(struct http_request *request,
                              const struct http_body_handlers *handlers, void *context)
{
    assert(!request->on_body && !request->body_handlers);
    request->body_handlers = handlers;
    request->body_context = context;
    http_connection_read_body(request);
}

void http_request_let_body_idle(struct http_request *request)
{
    request->may_idle = true;
}

void http_request_pause_body(struct http_request *request)
{
    http_connection_pause_body(request);
}

void http_request_resume_body(struct http_request *request)
{
    if (request->body_handlers)
        http_connection_read_body(request);
}

uint64_t http_request_content_length(const struct http_request *request)
{
    return request->head.content_length;
}

void http_request_on_cancel(struct http_request *request, void (*cancelled)(void *context),
                            void *context)
{
    request->on_cancel = cancelled;
    request->cancel_context = context;
}

bool http_request_tag_connection(struct http_request *request, const void *tag)
{
    return !request->connection || http_connection_tag(request, tag);
}

void http_request_note_effect(struct http_request *request)
{
    request->has_taken_effect = true;
}

bool http_request_has_taken_effect(const struct http_request *request)
{
    return request->has_taken_effect;
}
