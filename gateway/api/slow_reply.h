#pragma once

#include <event2/event.h>

#include "gateway/http/request.h"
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

/* Each frees the reply, and neither calls `on_cancel`. Once committed, the status stays 200, and a
 * failure shows only in the body: {"message": ..., "reason": ...}. */
void slow_reply_finish(struct slow_reply *reply, int status, struct bytes json);
void slow_reply_fail(struct slow_reply *reply, const struct error *err);
