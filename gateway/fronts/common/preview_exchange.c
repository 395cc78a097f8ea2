#include "gateway/fronts/common/preview_exchange.h"

#include <stdlib.h>
#include <sys/param.h>

#include "gateway/fronts/common/preview_request.h"
#include "gateway/fronts/common/preview_response.h"
#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "gateway/http/socket.h"
#include "gateway/http/stream.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/timer.h"

enum {
    LAST_WORDS_MS = 30000,
    MAX_DETAIL_BYTES = 200,
};

struct preview_exchange {
    LIST_ENTRY(preview_exchange) entry;
    struct uuid session_id;
    struct preview_visit visit; /* with no session or caller, and these two for its texts */
    char *path;
    char *prefix;
    struct port_visit *port;
    struct port_call *call;
    struct timer *expiry; /* if a link admitted it */

    /* The client is one of these, in turn. */
    struct http_request *request;
    struct http_stream *stream;
    struct socket *tunnel;
    bool is_uploading;
    bool is_upload_paused;
};

static void exchange_free(void *context)
{
    struct preview_exchange *exchange = context;

    LIST_REMOVE(exchange, entry);
    port_visit_free(exchange->port);
    timer_free(exchange->expiry);
    free(exchange->path);
    free(exchange->prefix);
    free(exchange);
}

/* Once the head has gone, all that the client can be told is that the rest will not follow. */
static void fail(struct preview_exchange *exchange, int status, const char *reason,
                 const char *message)
{
    if (exchange->request)
        http_respond_problem(exchange->request, status, reason, "%s", message);
    else if (exchange->tunnel)
        socket_finish(exchange->tunnel, LAST_WORDS_MS);
    else
        http_stream_abort(exchange->stream);
    exchange_free(exchange);
}

static void on_expiry(void *context)
{
    fail(context, 401, "link_expired", "the link has expired, or was revoked: ask for a new one");
}

static void fail_for_response(struct preview_exchange *exchange, struct bytes why)
{
    AUTO_FREE char *message =
        alloc_format("the server on port %u did not answer in plain HTTP/1.1: %.*s",
                     exchange->visit.port, (int)MIN(why.len, MAX_DETAIL_BYTES), why.data);

    fail(exchange, 502, "bad_response", message);
}

static void take_failure(struct preview_exchange *exchange, const struct port_frame *frame)
{
    AUTO_FREE char *message = NULL;
    unsigned port = exchange->visit.port;

    switch (frame->code) {
    case PORT_NOT_LISTENING:
        message = alloc_format("nothing in the session listens on port %u", port);
        fail(exchange, 502, "not_listening", message);
        break;
    case PORT_RESERVED:
        message =
            alloc_format("port %u belongs to one of the session's kernels, or its proxy", port);
        fail(exchange, 403, "forbidden", message);
        break;
    case PORT_BUSY:
        message = alloc_format("the session's ports have %d requests open", PORT_MAX_CALLS);
        if (exchange->request)
            http_response_header(exchange->request, "Retry-After", "1");
        fail(exchange, 503, "unavailable", message);
        break;
    case PORT_BAD_RESPONSE:
        fail_for_response(exchange, frame->body);
        break;
    default:
        fail(exchange, 502, "bad_response",
             "the session has ended, or was started by a release that has no previews");
        break;
    }
}

static void on_change(void *context);

static void send_head(struct preview_exchange *exchange, const struct port_frame *frame,
                      const struct string_list *given)
{
    static const struct http_stream_handlers stream_handlers = {on_change, exchange_free};
    static const struct socket_handlers tunnel_handlers = {on_change, exchange_free};
    struct http_request *request = TAKE(exchange->request);
    AUTO_STRINGS struct string_list headers = {0};

    /* Between nodes, 421 says that an address has passed to another. */
    int status = frame->code == 421 ? 400 : frame->code;

    preview_response_filter(&exchange->visit, http_request_header(request, "Host") ?: "", given,
                            &headers);
    for (size_t i = 0; i < headers.count; i += 2)
        http_response_header(request, headers.items[i], headers.items[i + 1]);
    if (status == 101) {
        http_response_header(request, "Connection", "Upgrade");
        http_response_header(request, "Upgrade", "websocket");
        exchange->tunnel = http_respond_upgrade(request);
        socket_set_handlers(exchange->tunnel, &tunnel_handlers, exchange);
        socket_wake(exchange->tunnel);
    } else if (http_status_has_body(status)) {
        exchange->stream =
            http_respond_stream(request, status, NULL, frame->length, &stream_handlers, exchange);
    } else {
        http_respond_empty(request, status);
    }
}

/* These return whether the exchange is still there. */

static bool take_head(struct preview_exchange *exchange, const struct port_frame *frame)
{
    enum port_request_kind kind = preview_request_kind(http_request_head(exchange->request));
    AUTO_STRINGS struct string_list headers = {0};
    struct error err;

    if (!port_frame_read_head(frame, &headers, &err)) {
        fail_for_response(exchange, bytes_of(err.message));
        return false;
    }
    if (frame->code == 101 && kind != PORT_REQUEST_UPGRADE) {
        fail_for_response(exchange, BYTES("it switches protocols unasked"));
        return false;
    }
    send_head(exchange, frame, &headers);
    if (exchange->tunnel || (exchange->stream && kind != PORT_REQUEST_HEAD))
        return true;
    http_stream_end(exchange->stream);
    exchange_free(exchange);
    return false;
}

static bool take_frame(struct preview_exchange *exchange, const struct port_frame *frame)
{
    if (frame->type == PORT_FRAME_HEAD && exchange->request)
        return take_head(exchange, frame);
    if (frame->type == PORT_FRAME_DATA && exchange->stream) {
        http_stream_write(exchange->stream, frame->body);
        return true;
    }
    if (frame->type == PORT_FRAME_DATA && exchange->tunnel) {
        socket_write(exchange->tunnel, frame->body);
        socket_flush(exchange->tunnel);
        return true;
    }
    if (frame->type == PORT_FRAME_END && exchange->stream) {
        http_stream_end(exchange->stream);
        exchange_free(exchange);
    } else if (frame->type == PORT_FRAME_FAILURE) {
        take_failure(exchange, frame);
    } else {
        fail_for_response(exchange, BYTES("it ended")); /* as a tunnel always does */
    }
    return false;
}

static bool pour_from_tunnel(struct preview_exchange *exchange)
{
    for (struct bytes piece; port_call_is_writable(exchange->call) &&
                             (piece = socket_peek(exchange->tunnel)).len > 0;) {
        port_call_write(exchange->call, piece);
        socket_consume(exchange->tunnel, piece.len);
    }
    if (!socket_is_exhausted(exchange->tunnel) || !port_call_is_writable(exchange->call))
        return true;
    socket_finish(exchange->tunnel, LAST_WORDS_MS);
    exchange_free(exchange);
    return false;
}

/* To answer a request is to stop reading it, so the answer waits for the whole of the body, unless
 * the server has finished without it. */
static void pace_upload(struct preview_exchange *exchange)
{
    bool should_pause =
        port_call_is_closed(exchange->call) || !port_call_is_writable(exchange->call);

    if (should_pause && !exchange->is_upload_paused)
        http_request_pause_body(exchange->request);
    else if (!should_pause && exchange->is_upload_paused)
        http_request_resume_body(exchange->request);
    exchange->is_upload_paused = should_pause;
    exchange->is_uploading = !port_call_is_closed(exchange->call);
}

static bool client_has_room(const struct preview_exchange *exchange)
{
    if (exchange->stream)
        return http_stream_is_writable(exchange->stream);
    return exchange->tunnel ? socket_is_writable(exchange->tunnel) : !exchange->is_uploading;
}

static void on_change(void *context)
{
    struct preview_exchange *exchange = context;
    struct port_frame frame;

    if (exchange->is_uploading)
        pace_upload(exchange);
    if (exchange->tunnel && !pour_from_tunnel(exchange))
        return;
    while (client_has_room(exchange) && port_call_read(exchange->call, &frame)) {
        if (!take_frame(exchange, &frame))
            return;
    }
}

static void on_upload_data(void *context, struct bytes piece)
{
    struct preview_exchange *exchange = context;
    AUTO_BUFFER struct buffer chunk = {0};

    if (http_request_head(exchange->request)->is_chunked) {
        buffer_format(&chunk, "%zx\r\n", piece.len);
        buffer_append(&chunk, piece);
        buffer_add(&chunk, "\r\n");
        piece = buffer_bytes(&chunk);
    }
    port_call_write(exchange->call, piece);
    on_change(exchange);
}

static void on_upload_end(void *context)
{
    struct preview_exchange *exchange = context;

    if (http_request_head(exchange->request)->is_chunked)
        port_call_write(exchange->call, BYTES("0\r\n\r\n"));
    exchange->is_uploading = false;
    on_change(exchange);
}

bool preview_exchange_start(struct previews *previews, struct http_request *request,
                            const struct preview_visit *visit, struct error *err)
{
    static const struct http_body_handlers upload = {on_upload_data, on_upload_end};
    const struct http_head *head = http_request_head(request);
    struct preview_exchange *exchange = alloc_zeroed(sizeof(*exchange));
    struct port_visit_plan plan = {visit->port, preview_request_kind(head), on_change, exchange};
    AUTO_BUFFER struct buffer text = {0};

    LIST_INSERT_HEAD(&previews->exchanges, exchange, entry);
    exchange->port = ops_visit_port(previews->manager, visit->caller, visit->found, &plan, err);
    if (!exchange->port) {
        exchange_free(exchange);
        return false;
    }
    exchange->call = port_visit_call(exchange->port);
    exchange->request = request;
    exchange->session_id = visit->found->record->id;
    exchange->path = alloc_string(visit->path);
    exchange->prefix = alloc_string(visit->prefix);
    exchange->visit = (struct preview_visit){.port = visit->port,
                                             .path = exchange->path,
                                             .prefix = exchange->prefix,
                                             .bears_token = visit->bears_token};
    if (visit->link_expires_us) {
        exchange->expiry = timer_new(previews->loop, on_expiry, exchange);
        timer_start(exchange->expiry, MAX(0, (visit->link_expires_us - clock_wall_us()) / 1000));
    }
    preview_request_write(previews, head, visit, &text);
    port_call_write(exchange->call, buffer_bytes(&text));
    http_request_on_cancel(request, exchange_free, exchange);
    exchange->is_uploading = head->is_chunked || head->content_length > 0;
    if (exchange->is_uploading)
        http_request_stream_body(request, &upload, exchange);
    return true;
}

void preview_exchanges_revoke(struct previews *previews, const char *session_id)
{
    struct preview_exchange *exchange;

    LIST_FOREACH (exchange, &previews->exchanges, entry) {
        if (exchange->expiry && strcmp(exchange->session_id.text, session_id) == 0)
            timer_start(exchange->expiry, 0);
    }
}
