#pragma once

#include "gateway/fronts/common/event_stream.h"
#include "gateway/fronts/v1/front.h"

/* Answers a request with executions, which may still be running. A client that leaves does not
 * stop them. */
struct execution_reply {
    const struct v1 *v1;
    struct http_request *request;
    struct session *session; /* NULL if it has stopped; not used after the call */
    const int64_t *keys;     /* copied */
    size_t count;
    bool is_list; /* as {"executions": [...]}; otherwise there is one */
    size_t inline_bytes;
    bool takes_calls; /* a stream's client answers the calls of host functions */

    /* Optional. It runs once, when the answer is complete or its client has left. */
    void (*on_end)(bool is_complete, void *context);
    void *context;
};

/* As they are now. */
void execution_reply_now(const struct execution_reply *reply, int status);

/* Once they have finished, or after `wait_s`, which may be INFINITY. */
void execution_reply_when_done(const struct execution_reply *reply, double wait_s);

/* As {"executions", "next"}: up to `limit` of the session's, from after the key `after`. Of
 * `reply`, only the request, the front and `inline_bytes` count. */
void execution_reply_page(const struct execution_reply *reply, int64_t session_key, int64_t after,
                          size_t limit);

/* As server-sent events, from after the event numbered `after`. For one execution. */
void execution_reply_stream(const struct execution_reply *reply, int64_t after);

/* The same, from the start, on a stream that is open already. The request is not used. */
void execution_reply_continue(const struct execution_reply *reply, struct event_stream *stream);

/* Answers a call that has just restarted the session, or `only` one kernel of it, by a replay. */
void v1_replay(const struct call *call, struct session *session, const struct kernel *only);
