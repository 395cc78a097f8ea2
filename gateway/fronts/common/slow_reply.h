#pragma once

#include <event2/event.h>

#include "gateway/http/request.h"
#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* A JSON answer that may take minutes. Proxies and clients give up on a silent connection, so
 * after `keepalive_ms` the answer is committed to 200, with the headers set so far, and a newline
 * is sent each period. JSON allows those before a value. */
struct slow_reply;

/* Takes over the request, which the caller must not use after it returns to the loop. `on_cancel`
 * runs if the client leaves first; the reply is then already gone. */
struct slow_reply *slow_reply_new(struct event_base *loop, struct http_request *request,
                                  int64_t keepalive_ms, void (*on_cancel)(void *context),
                                  void *context);

/* For an answer too large to hold at once: commits it, and lends the stream to write it to, as far
 * as that is writable. The last piece goes to slow_reply_finish. */
struct http_stream *slow_reply_begin(struct slow_reply *reply, void (*on_writable)(void *context));

/* Makes an answer a piece at a time, each short enough for one turn of the loop. */
struct reply_source {
    /* Appends the next piece, which may be empty. */
    bool (*next)(void *context, struct buffer *out, bool *is_last, struct error *err);

    /* Runs once, in place of `on_cancel`: when the answer has ended, or its client has left. */
    void (*end)(void *context, bool has_left);
};

/* Sends what `source`, which is static, makes, and asks for no more than the client takes. An
 * answer of one piece goes as if by one of the two below. If a longer one fails, its body is cut
 * short in a way that the client can tell. The caller must not use the reply again. */
void slow_reply_send(struct slow_reply *reply, int status, const struct reply_source *source,
                     void *context);

/* Each frees the reply, and neither calls `on_cancel`. Once committed, the status stays 200, and a
 * failure shows only in the body: {"message": ..., "reason": ...}. */
void slow_reply_finish(struct slow_reply *reply, int status, struct bytes json);
void slow_reply_fail(struct slow_reply *reply, const struct error *err);
