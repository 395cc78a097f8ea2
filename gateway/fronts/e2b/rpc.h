#pragma once

#include "gateway/fronts/e2b/front.h"
#include "gateway/http/stream.h"

/* The Connect protocol, with messages in JSON. A unary call is answered with http_respond_json. */

enum rpc_kind {
    RPC_UNARY,
    RPC_STREAMING,
};

/* Has the request's problems sent in Connect's form, in which "already_exists" is a reason too. If
 * its headers ask for another encoding, answers it and returns false. */
bool rpc_accept(struct http_request *request, enum rpc_kind kind);

/* From Connect-Timeout-Ms, which rpc_accept has checked; 0 for none. */
int64_t rpc_timeout_ms(const struct http_request *request);

/* Ends a call that streamed its request, with an empty message. */
void rpc_answer_streamed(struct http_request *request);

/* An answer of many messages. The handlers are those of an http_stream; on_close also runs when
 * the call's time limit has ended the stream. */
struct rpc_stream;

/* `keepalive` is the message to send after a silence. */
struct rpc_stream *rpc_stream_open(const struct e2b *e2b, struct http_request *request,
                                   const char *keepalive,
                                   const struct http_stream_handlers *handlers, void *context);
bool rpc_stream_is_writable(const struct rpc_stream *stream);
void rpc_stream_send(struct rpc_stream *stream, struct bytes message);

/* Frees the stream. `reason` is NULL for success; otherwise it is that of an HTTP problem,
 * "not_running" or "deadline_exceeded". */
void rpc_stream_end(struct rpc_stream *stream, const char *reason, const char *message);
