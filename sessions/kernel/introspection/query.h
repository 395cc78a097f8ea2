#pragma once

#include "protocol/base/buffer.h"
#include "sessions/kernel/kernel.h"

/* A request of cellblock's own to a kernel. The kernel's observers see nothing of it, and it does
 * not make the kernel count as busy. It waits its turn behind running code. */
struct query;

enum {
    QUERY_MAX_WAITING = 64 /* per kernel */
};

/* Appends the content of an execute_request that leaves the history, the count and the queue alone.
 * Unless `answer` is NULL, it is the user expression of that name. */
void query_write_silent(struct buffer *content, struct bytes code, const char *answer);

/* `content` is a JSON object. `done` runs once, from the loop, after which the query is gone. It
 * gets either a reply whose status is "ok", or an error: ERROR_UNAVAILABLE if `timeout_s` passed,
 * and ERROR_CONFLICT if the kernel failed the request, exited or went. A time-out only stops the
 * waiting: the kernel is never interrupted. Returns NULL, without calling `done`, on failure. */
struct query *
query_send(struct kernel *kernel, const char *msg_type, struct bytes content, double timeout_s,
           void (*done)(const struct message *reply, const struct error *err, void *context),
           void *context, struct error *err);

/* Sends an execute_request with that content, and waits for no answer. A kernel that cannot take it
 * cannot take what follows it either. */
void query_post(struct kernel *kernel, struct bytes content);

/* Has code run silently, in that way. */
void query_tell(struct kernel *kernel, struct bytes code);

/* Forgets a query whose `done` has not run yet, and will not now. Accepts NULL. */
void query_cancel(struct query *query);

/* For code that answers by displaying INTERNAL_REQUESTS_ANSWER_TYPE: that message stands in for the
 * reply. */
void query_expect_display(struct query *query);

/* Has the query free() its context when it ends, whether by `done` or by query_cancel. */
void query_own_context(struct query *query);
