#include "gateway/http/connection.h"

#include <stdlib.h>

#include "gateway/http/parser.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"

#define MAX_SKIPPED_BODY_BYTES (64 * KIB) /* a longer unread body ends the connection */

enum {
    STEPS_PER_TURN = 64
};

enum state {
    STATE_HEAD,      /* waiting for a request, or for the rest of its head */
    STATE_HANDLING,  /* the handler has the request; input waits */
    STATE_BODY,      /* reading the body for the handler */
    STATE_STREAMING, /* the request is answered, and a writer is sending the body */
    STATE_SKIPPING,  /* the request is answered; dropping what is left of it */
    STATE_CLOSED,
};

struct http_connection {
    const struct http_server_options *options;
    struct socket *socket;
    struct http_parser *parser;
    struct http_request *request;
    struct event *timer;

    enum state state;
    bool is_advancing; /* so freeing must wait */
    bool is_idle;      /* between requests, on the longer time-out */
    bool has_ended;    /* the parser is past the end of the request */
    bool owes_continue;
    size_t sent_ahead_bytes; /* see probe_peer */

    const struct socket_handlers *writer; /* while streaming */
    void *writer_context;
    bool keeps_alive; /* after the answer that is being sent */
};

static void request_free(struct http_request *request)
{
    http_head_clear(&request->head);
    buffer_clear(&request->answer_headers);
    buffer_clear(&request->body);
    free(request);
}

static void connection_free(struct http_connection *connection)
{
    http_parser_free(connection->parser);
    event_free(connection->timer);
    free(connection);
}

static void start_timer(struct http_connection *connection, int64_t duration_ms)
{
    struct timeval duration = clock_timeval(duration_ms);

    evtimer_add(connection->timer, &duration);
}

/* For when the socket is no longer ours. The connection may be gone afterwards. */
static void retire(struct http_connection *connection)
{
    struct http_request *request = TAKE(connection->request);

    connection->socket = NULL;
    connection->state = STATE_CLOSED;
    if (!connection->is_advancing)
        connection_free(connection);
    if (!request)
        return;
    request->connection = NULL;
    if (request->on_cancel)
        request->on_cancel(request->cancel_context);
    request_free(request);
}

static void close_connection(struct http_connection *connection)
{
    socket_finish(connection->socket, 0);
    retire(connection);
}

static void write_head(struct http_connection *connection, struct bytes head)
{
    socket_write(connection->socket, bytes_slice(head, connection->sent_ahead_bytes, head.len));
    connection->sent_ahead_bytes = 0;
}

static void write_answer(struct http_connection *connection, const struct http_answer *answer,
                         struct bytes headers)
{
    AUTO_BUFFER struct buffer head = {0};
    bool only_head = connection->request && strcmp(connection->request->head.method, "HEAD") == 0;

    if (connection->options->answer_counts)
        connection->options->answer_counts[answer->status / 100 % (HTTP_STATUS_CLASSES + 1)]++;
    http_answer_format_head(&head, answer, headers);
    write_head(connection, buffer_bytes(&head));
    if (!only_head && http_status_has_body(answer->status))
        socket_write(connection->socket, answer->body);
    socket_flush(connection->socket);
}

/* Closes the connection with an error of the server's own, cancelling any request. */
static void refuse(struct http_connection *connection, int status, const char *reason,
                   const char *message)
{
    AUTO_FREE char *text = http_problem_text(reason, message);
    AUTO_BUFFER struct buffer headers = {0};

    log_debug(NULL, "refused a request with %d: %s", status, message);
    if (connection->request)
        buffer_append(&headers, buffer_bytes(&connection->request->answer_headers));
    if (status == 503)
        http_answer_add_header(&headers, "Retry-After", "1");
    http_answer_add_header(&headers, "Connection", "close");
    if (connection->state != STATE_SKIPPING)
        write_answer(connection,
                     &(struct http_answer){status, HTTP_JSON_TYPE, bytes_of(text), false},
                     buffer_bytes(&headers));
    close_connection(connection);
}

/* A client that left and one that only stopped sending look alike, until the first is sent
 * something and resets the connection. Every answer starts with this byte, so it can go early. */
static void probe_peer(struct http_connection *connection)
{
    if (connection->sent_ahead_bytes > 0 || !socket_has_hung_up(connection->socket))
        return;
    socket_write(connection->socket, BYTES("H"));
    socket_flush(connection->socket);
    connection->sent_ahead_bytes = 1;
}

static void await_next_request(struct http_connection *connection)
{
    connection->state = STATE_HEAD;
    connection->is_idle = true;
    socket_set_idle(connection->socket, true);
    start_timer(connection, connection->options->idle_timeout_ms);
}

static int64_t allowed_silence_ms(const struct http_connection *connection)
{
    bool may_idle = connection->request && connection->request->may_idle;

    return may_idle ? connection->options->idle_timeout_ms
                    : connection->options->request_timeout_ms;
}

/* Returns HTTP_PARSE_FAILED if that closed the connection. */
static enum http_parse_step parse(struct http_connection *connection, struct buffer *body)
{
    size_t used = 0;
    enum http_parse_step step =
        http_parser_feed(connection->parser, socket_peek(connection->socket), &used, body);

    socket_consume(connection->socket, used);
    if (step == HTTP_PARSE_FAILED) {
        const struct http_fault *fault = http_parser_fault(connection->parser);

        refuse(connection, fault->status, fault->reason, fault->message);
        return step;
    }
    if (step == HTTP_PARSE_MORE && socket_is_exhausted(connection->socket)) {
        if (http_parser_is_busy(connection->parser))
            refuse(connection, 400, "malformed_request", "the client hung up within a request");
        else
            close_connection(connection);
        return HTTP_PARSE_FAILED;
    }
    if (used > 0 && connection->state != STATE_HEAD)
        start_timer(connection, allowed_silence_ms(connection));
    return step;
}

static bool has_input(const struct http_connection *connection)
{
    return socket_peek(connection->socket).len > 0;
}

static void dispatch(struct http_connection *connection)
{
    struct http_request *request = alloc_zeroed(sizeof(*request));

    request->connection = connection;
    request->head = http_parser_take_head(connection->parser);
    connection->request = request;
    connection->state = STATE_HANDLING;
    connection->has_ended = false;
    socket_set_idle(connection->socket, false);
    connection->owes_continue = request->head.expects_continue;
    evtimer_del(connection->timer);
    connection->options->on_request(request, connection->options->context);
}

/* Each step returns whether another is worth trying. */

static bool step_head(struct http_connection *connection)
{
    if (socket_lacks_tls(connection->socket)) {
        refuse(connection, 400, "tls_required", "this port speaks TLS: use https:// or wss://");
        return false;
    }
    if (!socket_is_writable(connection->socket)) {
        /* The socket's own time-out ends a client that never reads. */
        evtimer_del(connection->timer);
        return false;
    }
    if (!evtimer_pending(connection->timer, NULL))
        await_next_request(connection);

    enum http_parse_step step = parse(connection, NULL);

    if (step == HTTP_PARSE_FAILED)
        return false;
    if (step == HTTP_PARSE_HEAD) {
        dispatch(connection);
        return true;
    }
    if (connection->is_idle && http_parser_is_busy(connection->parser)) {
        connection->is_idle = false;
        start_timer(connection, connection->options->request_timeout_ms);
    }
    return has_input(connection);
}

static bool check_body_size(struct http_connection *connection)
{
    const struct http_request *request = connection->request;
    size_t limit = request->max_body_bytes;

    if (request->head.content_length <= limit && request->body.len <= limit)
        return true;

    AUTO_FREE char *message = alloc_format("the request body exceeds %zu bytes", limit);

    refuse(connection, 413, "too_large", message);
    return false;
}

static void invite_body(struct http_connection *connection)
{
    if (!connection->owes_continue)
        return;
    connection->owes_continue = false;
    write_head(connection, BYTES("HTTP/1.1 100 Continue\r\n\r\n"));
    socket_flush(connection->socket);
}

static void await_handler(struct http_connection *connection)
{
    connection->state = STATE_HANDLING;
    evtimer_del(connection->timer);
}

/* One handler a step, since each may pause or end the request. */
static bool step_streamed_body(struct http_connection *connection)
{
    struct http_request *request = connection->request;
    AUTO_BUFFER struct buffer piece = {0};

    if (connection->has_ended) {
        await_handler(connection);
        TAKE(request->body_handlers)->on_end(request->body_context);
        return true;
    }

    enum http_parse_step step = parse(connection, &piece);

    if (step == HTTP_PARSE_FAILED)
        return false;
    if (step == HTTP_PARSE_END)
        connection->has_ended = true;
    else
        invite_body(connection);
    if (piece.len == 0)
        return connection->has_ended || has_input(connection);
    request->body_handlers->on_data(request->body_context, buffer_bytes(&piece));
    return true;
}

static bool step_body(struct http_connection *connection)
{
    struct http_request *request = connection->request;

    if (!check_body_size(connection))
        return false;

    enum http_parse_step step = parse(connection, &request->body);

    if (step == HTTP_PARSE_FAILED || !check_body_size(connection))
        return false;
    if (step == HTTP_PARSE_END) {
        connection->has_ended = true;
        await_handler(connection);
        request->on_body(request, buffer_bytes(&request->body), request->body_context);
        return true;
    }
    invite_body(connection);
    return has_input(connection);
}

static bool step_skipping(struct http_connection *connection)
{
    enum http_parse_step step = connection->has_ended ? HTTP_PARSE_END : parse(connection, NULL);

    if (step == HTTP_PARSE_END) {
        await_next_request(connection);
        return true;
    }
    return step != HTTP_PARSE_FAILED && has_input(connection);
}

static bool take_step(struct http_connection *connection)
{
    switch (connection->state) {
    case STATE_HEAD:
        return step_head(connection);
    case STATE_HANDLING:
        probe_peer(connection);
        return false;
    case STATE_BODY:
        return connection->request->on_body ? step_body(connection)
                                            : step_streamed_body(connection);
    case STATE_STREAMING:
        connection->writer->on_change(connection->writer_context);
        return connection->state != STATE_STREAMING;
    case STATE_SKIPPING:
        return step_skipping(connection);
    case STATE_CLOSED:
        break;
    }
    return false;
}

/* Every handler but the one for cancelling is called from here. */
static void advance(void *context)
{
    struct http_connection *connection = context;
    int steps = 0;

    connection->is_advancing = true;
    while (steps < STEPS_PER_TURN && take_step(connection))
        steps++;
    connection->is_advancing = false;

    if (connection->state == STATE_CLOSED)
        connection_free(connection);
    else if (steps == STEPS_PER_TURN)
        socket_wake(connection->socket);
}

static void resume(struct http_connection *connection, enum state state)
{
    connection->state = state;
    start_timer(connection, allowed_silence_ms(connection));
    if (!connection->is_advancing)
        socket_wake(connection->socket);
}

static void on_gone(void *context)
{
    struct http_connection *connection = context;
    const struct socket_handlers *writer = connection->writer;
    void *writer_context = connection->writer_context;

    retire(connection);
    if (writer)
        writer->on_gone(writer_context);
}

static void on_timeout(evutil_socket_t unused, short what, void *context)
{
    struct http_connection *connection = context;

    (void)unused, (void)what;
    if (connection->state == STATE_HEAD && connection->is_idle) {
        close_connection(connection);
        return;
    }

    AUTO_FREE char *message =
        alloc_format(connection->state == STATE_HEAD ? "the request's headers took over %g s"
                                                     : "the request's body stalled for %g s",
                     (double)connection->options->request_timeout_ms / 1000);

    refuse(connection, 408, "request_timeout", message);
}

static struct http_connection *connection_new(struct socket *socket,
                                              const struct http_server_options *options)
{
    static const struct socket_handlers handlers = {advance, on_gone};
    struct http_connection *connection = alloc_zeroed(sizeof(*connection));

    connection->options = options;
    connection->socket = socket;
    connection->parser = http_parser_new();
    connection->timer = alloc_check(evtimer_new(socket_loop(socket), on_timeout, connection));
    socket_set_handlers(socket, &handlers, connection);
    socket_set_stall_timeout(socket, options->idle_timeout_ms);
    return connection;
}

void http_connection_serve(struct socket *socket, const struct http_server_options *options)
{
    start_timer(connection_new(socket, options), options->request_timeout_ms);
}

void http_connection_turn_away(struct socket *socket, const struct http_server_options *options,
                               const char *why)
{
    refuse(connection_new(socket, options), 503, "too_many_connections", why);
}

bool http_connection_tag(struct http_request *request, const void *tag)
{
    struct http_connection *connection = request->connection;
    size_t limit = connection->options->max_connections;

    if (socket_set_tag(connection->socket, tag, limit))
        return true;
    request->head.keeps_alive = false;
    http_response_header(request, "Retry-After", "1");
    http_respond_problem(request, 503, "too_many_connections",
                         "the server is at its limit of %zu connections (max_connections), and "
                         "this token has its share of them",
                         limit);
    return false;
}

void http_connection_read_body(struct http_request *request)
{
    if (request->connection && request->connection->state == STATE_HANDLING)
        resume(request->connection, STATE_BODY);
}

void http_connection_pause_body(struct http_request *request)
{
    if (request->connection)
        await_handler(request->connection);
}

/* A client that was never told to continue may or may not send its body. */
static bool can_serve_another(const struct http_connection *connection)
{
    const struct http_head *head = &connection->request->head;

    if (!head->keeps_alive || connection->has_ended)
        return head->keeps_alive;
    return !connection->owes_continue && !head->is_chunked &&
           head->content_length <= MAX_SKIPPED_BODY_BYTES;
}

static void start_answer(struct http_connection *connection, const struct http_answer *answer)
{
    struct http_request *request = connection->request;

    connection->keeps_alive = can_serve_another(connection);
    if (!connection->keeps_alive || request->head.is_http_1_0)
        http_answer_add_header(&request->answer_headers, "Connection",
                               connection->keeps_alive ? "keep-alive" : "close");
    write_answer(connection, answer, buffer_bytes(&request->answer_headers));
    request_free(TAKE(connection->request));
}

void http_connection_end_stream(struct http_connection *connection, bool is_complete)
{
    connection->writer = NULL;
    if (is_complete && connection->keeps_alive)
        resume(connection, STATE_SKIPPING);
    else
        close_connection(connection);
}

void http_connection_answer(struct http_request *request, const struct http_answer *answer)
{
    struct http_connection *connection = request->connection;

    if (!connection)
        return;
    start_answer(connection, answer);
    http_connection_end_stream(connection, true);
}

struct socket *http_connection_start_stream(struct http_request *request,
                                            const struct http_answer *answer,
                                            const struct socket_handlers *writer, void *context)
{
    struct http_connection *connection = request->connection;

    start_answer(connection, answer);
    evtimer_del(connection->timer);
    connection->state = STATE_STREAMING;
    connection->writer = writer;
    connection->writer_context = context;
    return connection->socket;
}

struct socket *http_connection_upgrade(struct http_request *request)
{
    struct http_connection *connection = request->connection;
    struct socket *socket = connection->socket;

    write_answer(connection, &(struct http_answer){.status = 101},
                 buffer_bytes(&request->answer_headers));
    request_free(TAKE(connection->request));
    retire(connection);
    return socket;
}

struct socket *http_connection_socket(const struct http_connection *connection)
{
    return connection->socket;
}
