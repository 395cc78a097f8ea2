#include "gateway/http/stream.h"

#include <stdio.h>
#include <stdlib.h>

#include "gateway/http/connection.h"
#include "protocol/base/alloc.h"

struct http_stream {
    struct http_connection *connection;
    struct socket *socket;
    const struct http_stream_handlers *handlers;
    void *context;

    int64_t owed_bytes; /* -1 if no length was stated */
    bool is_chunked;
    bool only_head;
    bool is_blocked;
    bool has_probed;
};

static void finish(struct http_stream *stream, bool is_complete)
{
    struct http_connection *connection = stream->connection;

    free(stream);
    http_connection_end_stream(connection, is_complete);
}

/* As with a waiting request, only output shows whether a client that hung up is still there. A
 * chunk's size may start with a zero, so that can go early. */
static void probe_peer(struct http_stream *stream)
{
    if (!stream->is_chunked || stream->has_probed || !socket_has_hung_up(stream->socket))
        return;
    stream->has_probed = true;
    socket_write(stream->socket, BYTES("0"));
    socket_flush(stream->socket);
}

static void on_change(void *context)
{
    struct http_stream *stream = context;

    if (stream->only_head) {
        struct http_stream gone = *stream;

        finish(stream, true);
        gone.handlers->on_close(gone.context);
        return;
    }
    probe_peer(stream);
    if (!stream->is_blocked || !socket_is_writable(stream->socket))
        return;
    stream->is_blocked = false;
    if (stream->handlers->on_writable)
        stream->handlers->on_writable(stream->context);
}

static void on_gone(void *context)
{
    AUTO_FREE struct http_stream *stream = context;

    stream->handlers->on_close(stream->context);
}

struct http_stream *http_respond_stream(struct http_request *request, int status,
                                        const char *content_type, int64_t length,
                                        const struct http_stream_handlers *handlers, void *context)
{
    static const struct socket_handlers own_handlers = {on_change, on_gone};
    struct http_stream *stream = alloc_zeroed(sizeof(*stream));
    struct http_answer answer = {.status = status, .content_type = content_type};

    *stream = (struct http_stream){
        .connection = request->connection,
        .handlers = handlers,
        .context = context,
        .owed_bytes = length,
        .is_chunked = length < 0 && !request->head.is_http_1_0,
        .only_head = strcmp(request->head.method, "HEAD") == 0,
    };
    if (length >= 0)
        buffer_format(&request->answer_headers, "Content-Length: %lld\r\n", (long long)length);
    else if (stream->is_chunked)
        http_answer_add_header(&request->answer_headers, "Transfer-Encoding", "chunked");
    else
        request->head.keeps_alive = false; /* HTTP/1.0 ends such a body by closing */

    answer.is_streamed = true;
    stream->socket = http_connection_start_stream(request, &answer, &own_handlers, stream);
    stream->is_blocked = !socket_is_writable(stream->socket);
    if (stream->only_head)
        socket_wake(stream->socket);
    return stream;
}

bool http_stream_is_writable(const struct http_stream *stream)
{
    return !stream->only_head && socket_is_writable(stream->socket);
}

void http_stream_write(struct http_stream *stream, struct bytes bytes)
{
    if (stream->owed_bytes >= 0) {
        if (bytes.len > (uint64_t)stream->owed_bytes)
            bytes.len = (size_t)stream->owed_bytes;
        stream->owed_bytes -= (int64_t)bytes.len;
    }
    if (bytes.len == 0 || stream->only_head)
        return;
    if (stream->is_chunked) {
        char size[24];

        snprintf(size, sizeof(size), "%zx\r\n", bytes.len);
        socket_write(stream->socket, bytes_of(size));
    }
    socket_write(stream->socket, bytes);
    if (stream->is_chunked)
        socket_write(stream->socket, BYTES("\r\n"));
    socket_flush(stream->socket);
    stream->is_blocked |= !socket_is_writable(stream->socket);
}

void http_stream_end(struct http_stream *stream)
{
    if (!stream)
        return;
    if (stream->is_chunked && !stream->only_head) {
        socket_write(stream->socket, BYTES("0\r\n\r\n"));
        socket_flush(stream->socket);
    }
    finish(stream, stream->only_head || stream->owed_bytes <= 0);
}

void http_stream_abort(struct http_stream *stream)
{
    if (stream)
        finish(stream, false);
}
