/* A connection must deliver the same bodies whether they are read whole, or streamed with a pause
 * after each piece. */

#include <assert.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "gateway/http/connection.h"
#include "gateway/http/range.h"
#include "gateway/http/response.h"
#include "gateway/http/stream.h"
#include "gateway/http/websocket_handshake.h"
#include "protocol/base/fd.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    MAX_INPUT_BYTES = 4096,
    NEVER_MS = 600000,
};

struct run {
    bool streams;
    struct http_request *request;
    bool is_paused;
    struct buffer body;
    struct buffer *record;
};

static void note(struct run *run, struct bytes body)
{
    const struct http_range range =
        http_range_choose(http_request_header(run->request, "Range"), (int64_t)body.len);

    assert(range.start >= 0 && range.length >= 0 && range.start + range.length <= (long)body.len);
    buffer_format(run->record, "%s %zu\n", http_request_path(run->request), body.len);
    buffer_append(run->record, body);
}

static void on_body(struct http_request *request, struct bytes body, void *context)
{
    note(context, body);
    http_respond_empty(request, 204);
}

static void on_data(void *context, struct bytes piece)
{
    struct run *run = context;

    assert(piece.len > 0 && !run->is_paused);
    buffer_append(&run->body, piece);
    http_request_pause_body(run->request);
    run->is_paused = true;
}

static void on_end(void *context)
{
    static const struct http_stream_handlers unused = {0};
    struct run *run = context;

    assert(!run->is_paused);
    note(run, buffer_bytes(&run->body));

    struct http_stream *stream =
        http_respond_stream(run->request, 200, NULL, (int64_t)run->body.len, &unused, NULL);

    http_stream_write(stream, buffer_bytes(&run->body));
    http_stream_end(stream);
    buffer_clear(&run->body);
}

static void shake_hands(struct http_request *request, struct buffer *record)
{
    bool is_offered = websocket_handshake_offers(request, "v1");
    struct socket *socket = websocket_handshake(request, is_offered ? "v1" : NULL);

    buffer_format(record, "upgrade %d %d\n", is_offered, socket != NULL);
    if (socket)
        socket_finish(socket, 0);
}

static void on_request(struct http_request *request, void *context)
{
    static const struct http_body_handlers handlers = {on_data, on_end};
    struct run *run = context;

    run->request = request;
    if (http_request_header(request, "Sec-WebSocket-Key"))
        shake_hands(request, run->record);
    else if (run->streams)
        http_request_stream_body(request, &handlers, run);
    else
        http_request_read_body(request, SIZE_MAX, on_body, run);
}

static void converse(struct bytes input, bool streams, struct buffer *record)
{
    struct run run = {.streams = streams, .record = record};
    struct http_server_options options = {.request_timeout_ms = NEVER_MS,
                                          .idle_timeout_ms = NEVER_MS,
                                          .on_request = on_request,
                                          .context = &run};
    struct event_base *loop = event_base_new();
    struct socket_group group;
    char answer[4096];
    int ends[2];

    assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    socket_group_init(&group);
    http_connection_serve(socket_new(loop, &group, ends[0], NULL), &options);
    while (group.count > 0) {
        size_t len = streams ? MIN(input.len, 1 + input.len / 4) : input.len;

        if (len > 0 && send(ends[1], input.data, len, MSG_NOSIGNAL) > 0)
            input = bytes_slice(input, len, input.len);
        if (input.len == 0)
            shutdown(ends[1], SHUT_WR);
        event_base_loop(loop, EVLOOP_NONBLOCK);
        while (recv(ends[1], answer, sizeof(answer), 0) > 0) {
        }
        if (run.is_paused) {
            run.is_paused = false;
            http_request_resume_body(run.request);
        }
    }
    event_base_loop(loop, EVLOOP_NONBLOCK);
    event_base_free(loop);
    fd_close(&ends[1]);
    buffer_clear(&run.body);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, MIN(size, MAX_INPUT_BYTES)};
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer streamed = {0};

    signal(SIGPIPE, SIG_IGN);
    converse(input, false, &whole);
    converse(input, true, &streamed);
    assert(bytes_equal(buffer_bytes(&whole), buffer_bytes(&streamed)));
    return 0;
}
