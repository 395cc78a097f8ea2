#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

#include "gateway/http/overflow.h"
#include "protocol/base/error.h"

/* An HTTP/1.1 server on one address. */
struct http_server;
struct http_request;

enum {
    HTTP_STATUS_CLASSES = 5
};

/* A limit left at 0 takes its default: 4096 connections, 30 s a request, 75 s idle. */
struct http_server_options {
    const char *listen;   /* HOST:PORT, [IPV6]:PORT or unix:PATH; port 0 picks a free one */
    const char *tls_cert; /* PEM files; both NULL for plain HTTP */
    const char *tls_key;
    size_t max_connections;         /* of those with a tag: see http_request_tag_connection */
    int64_t request_timeout_ms;     /* for a whole head, and for silence within a body; then 408 */
    int64_t idle_timeout_ms;        /* between requests, and for a client that reads no output */
    struct overflow_place overflow; /* for large answers that a client is slow to take */

    /* Called once a request's head is in, before any of its body is read. */
    void (*on_request)(struct http_request *request, void *context);
    void *context;

    uint64_t *answer_counts; /* by status / 100; the server sets this for its connections */
};

/* Listening when it returns. Makes the process ignore SIGPIPE, which child processes inherit. */
struct http_server *http_server_new(struct event_base *loop,
                                    const struct http_server_options *options, struct error *err);

/* Closes every connection, calling the cancel and close handlers of those in use. Any
 * handler may call it, unless it is what called that handler. */
void http_server_free(struct http_server *server);

/* In the form of `listen`, with the port that was bound. */
const char *http_server_address(const struct http_server *server);

/* Whether only this machine can connect: a loopback address or a unix socket. */
bool http_server_is_local(const struct http_server *server);

/* New connections get this certificate. It cannot turn TLS on or off; a failure changes nothing. */
bool http_server_renew_tls(struct http_server *server, const char *cert, const char *key,
                           struct error *err);

/* Cuts the connections that bear this tag; see http_request_tag_connection. Not from a handler. */
void http_server_close_tagged(struct http_server *server, const void *tag);

size_t http_server_connection_count(const struct http_server *server);

/* How many answers have had a status in those hundreds, from 1 to HTTP_STATUS_CLASSES. */
uint64_t http_server_answer_count(const struct http_server *server, int hundreds);

/* Serves a connection that was made some other way. Takes over `fd`, which must not block. */
void http_server_accept(struct http_server *server, int fd);

/* Replaces `on_request` and its context. */
void http_server_divert(struct http_server *server,
                        void (*on_request)(struct http_request *request, void *context),
                        void *context);
