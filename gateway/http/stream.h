#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/base/bytes.h"

/* An answer whose body is sent piece by piece. Handlers run only from the loop and from
 * http_server_free: no function here calls one. */
struct http_stream;
struct http_request;

struct http_stream_handlers {
    /* The stream was not writable, and now is. It may end the stream, and may be NULL. */
    void (*on_writable)(void *context);

    /* The client left, stopped reading for too long, or asked with HEAD for no body. The stream is
     * already gone. */
    void (*on_close)(void *context);
};

/* Sends the head and ends the request, as http_respond does. `length` is that of the whole body,
 * or -1 if it is not known. `handlers` is static. Not for a request that is being cancelled. */
struct http_stream *http_respond_stream(struct http_request *request, int status,
                                        const char *content_type, int64_t length,
                                        const struct http_stream_handlers *handlers, void *context);

/* False while much output waits. Writing still works, so it is the writer that bounds the queue. */
bool http_stream_is_writable(const struct http_stream *stream);

/* Sends a copy. Bytes past a stated length are dropped. */
void http_stream_write(struct http_stream *stream, struct bytes bytes);

/* Each frees the stream, and accepts NULL. What was written is still sent. After an abort, or an
 * end short of the stated length, the client can tell that the body is incomplete. */
void http_stream_end(struct http_stream *stream);
void http_stream_abort(struct http_stream *stream);
