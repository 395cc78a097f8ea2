#pragma once

#include "gateway/http/answer.h"
#include "gateway/http/head.h"
#include "gateway/http/request.h"
#include "gateway/http/response.h"
#include "gateway/http/server.h"
#include "gateway/http/socket.h"

/* Takes a socket's requests to the handler one at a time, and their answers back. It frees itself.
 * For this folder only: the rest of the program uses request.h and response.h. */
struct http_connection;

struct http_request {
    struct http_connection *connection; /* NULL while the request is being cancelled */
    struct http_head head;
    struct buffer answer_headers;
    http_problem_form *answer_problem; /* NULL for the usual one */

    struct buffer body;
    size_t max_body_bytes;
    void (*on_body)(struct http_request *request, struct bytes body, void *context);
    const struct http_body_handlers *body_handlers; /* instead, until the body has ended */
    void *body_context;
    bool may_idle; /* within its body */
    bool has_taken_effect;

    void (*on_cancel)(void *context);
    void *cancel_context;
};

/* Takes over `socket`. `options` must last until the socket's group is closed. */
void http_connection_serve(struct socket *socket, const struct http_server_options *options);

/* Takes over `socket`, only to answer 503. */
void http_connection_turn_away(struct socket *socket, const struct http_server_options *options,
                               const char *why);

/* See http_request_tag_connection. */
bool http_connection_tag(struct http_request *request, const void *tag);

/* Starts or resumes reading the body, for request->on_body or request->body_handlers. */
void http_connection_read_body(struct http_request *request);
void http_connection_pause_body(struct http_request *request);

/* Sends the answer and frees the request. */
void http_connection_answer(struct http_request *request, const struct http_answer *answer);

/* Sends the answer's head, frees the request, and lends the socket to the writer of the body, who
 * gets its events until it calls http_connection_end_stream or is told that the socket is gone. */
struct socket *http_connection_start_stream(struct http_request *request,
                                            const struct http_answer *answer,
                                            const struct socket_handlers *writer, void *context);
void http_connection_end_stream(struct http_connection *connection, bool is_complete);

/* Answers 101 to a request without a body, frees it, and hands the socket to the caller. */
struct socket *http_connection_upgrade(struct http_request *request);

/* Borrowed. */
struct socket *http_connection_socket(const struct http_connection *connection);
