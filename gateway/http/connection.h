#pragma once

#include "gateway/http/answer.h"
#include "gateway/http/head.h"
#include "gateway/http/server.h"
#include "gateway/http/stream.h"

/* Takes a stream's requests to the handler one at a time, and their answers back. It frees itself.
 * For this folder only: the rest of the program uses request.h and response.h. */
struct http_connection;

struct http_request {
    struct http_connection *connection; /* NULL while the request is being cancelled */
    struct http_head head;
    struct buffer answer_headers;

    struct buffer body;
    size_t max_body_bytes;
    void (*on_body)(struct http_request *request, struct bytes body, void *context);
    void *body_context;

    void (*on_cancel)(void *context);
    void *cancel_context;
};

/* Takes over `stream`. `options` must last until the stream's group is closed. */
void http_connection_serve(struct stream *stream, const struct http_server_options *options);

/* Takes over `stream`, only to answer 503. */
void http_connection_turn_away(struct stream *stream, const struct http_server_options *options);

/* Starts reading the body for request->on_body. */
void http_connection_read_body(struct http_request *request);

/* Sends the answer and frees the request. */
void http_connection_answer(struct http_request *request, const struct http_answer *answer);

/* Answers 101 to a request without a body, frees it, and hands the stream to the caller. */
struct stream *http_connection_upgrade(struct http_request *request);
