#pragma once

#include "gateway/server/router.h"
#include "sessions/session/fork/operation.h"

/* A request that is answered when a fork, a checkpoint, a rollback or a pause is done. A failure is
 * sent as an error, and a client that leaves abandons the operation. */
struct operation_wait;

/* Must answer the request. It is called only on success. */
typedef void operation_wait_answer(const struct operation_wait *wait,
                                   const struct operation_result *result);

struct operation_wait {
    struct http_request *request;
    void *front;
    char *name;                     /* optional, for `answer`; freed with the wait */
    struct operation_caller caller; /* to begin the operation with */
    operation_wait_answer *answer;
    struct operation *operation;
};

struct operation_wait *operation_wait_new(const struct call *call, operation_wait_answer *answer);

/* Takes over `wait`. Fails if `operation` is NULL, as it is when it could not begin. */
bool operation_wait_for(struct operation_wait *wait, struct operation *operation);
