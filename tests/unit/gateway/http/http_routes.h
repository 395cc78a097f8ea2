#pragma once

/* The handler that the HTTP tests talk to. The path's first segment picks its behaviour. */

#include "tests/unit/gateway/http/http_harness.h"

#define HOST "Host: test\r\n"
#define GET(target) "GET " target " HTTP/1.1\r\n" HOST "\r\n"
#define POST(target, headers) "POST " target " HTTP/1.1\r\n" HOST headers "\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"

static struct observed {
    size_t requests;
    size_t cancels;
    struct http_request *held;
} seen;

static inline size_t query_number(const struct http_request *request, const char *name)
{
    return strtoul(http_request_query(request, name) ?: "0", NULL, 10);
}

static inline void on_cancel(void *request)
{
    /* The request is still there, and answering it is harmless. */
    assert_non_null(http_request_path(request));
    http_respond_empty(request, 200);
    seen.cancels++;
    seen.held = NULL;
}

static inline void echo_body(struct http_request *request, struct bytes body, void *context)
{
    (void)context;
    assert_null(http_request_header(request, "X-Trailer"));
    http_respond(request, 200, "application/octet-stream", body);
}

static inline void route(struct http_request *request, void *context)
{
    struct bytes name = bytes_of(http_request_segment(request, 0) ?: "");
    static const char holders[3];

    (void)context;
    seen.requests++;
    if (!http_request_tag_connection(request, &holders[query_number(request, "holder") % 3]))
        return;
    http_request_on_cancel(request, on_cancel, request);
    if (bytes_is(name, "hold")) {
        seen.held = request;
    } else if (bytes_is(name, "echo")) {
        http_request_read_body(request, query_number(request, "max") ?: 64 * MIB, echo_body, NULL);
    } else if (bytes_is(name, "bytes")) {
        AUTO_BUFFER struct buffer body = pattern(query_number(request, "count"));

        http_respond(request, 200, "application/octet-stream", buffer_bytes(&body));
    } else if (bytes_is(name, "stop")) {
        stop_server(NULL);
    } else {
        http_respond(request, 200, "text/plain", bytes_of(http_request_path(request)));
    }
}

static inline void serve(struct http_server_options options)
{
    options.on_request = route;
    start_server(options);
    seen = (struct observed){0};
}

static inline void serve_with_defaults(void)
{
    serve((struct http_server_options){0});
}

/* Sends a request for /hold, and returns it from the server's side. */
static inline struct http_request *hold(struct client *client, const char *request)
{
    seen.held = NULL;
    client_say(client, request);
    WAIT_UNTIL(seen.held);
    return seen.held;
}
