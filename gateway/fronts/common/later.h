#pragma once

#include "gateway/server/router.h"
#include "sessions/session/public.h"

/* A call that is answered when an operation is over. A client that leaves cancels the operation.
 * Each function here is given a copy of the call, with no `path`. Every member is optional. */
struct later {
    /* After a success. It returns as a route's handler does. Without it, the answer is 204. */
    bool (*answer)(const struct call *call, const struct outcome *outcome, struct error *err);

    /* In place of `answer`: a route's handler, to serve the call afresh. */
    bool (*again)(const struct call *call, struct error *err);

    /* After a failure, in place of later_refuse. It must answer. */
    void (*refuse)(const struct call *call, const struct outcome *outcome);

    /* After a failure, or when the client has left: clears up what nobody else knows of. */
    void (*undo)(const struct call *call);

    /* Text, of which a copy becomes the `subject` of the later call. */
    const char *subject;
};

/* Takes over `pending`. Fails if that is NULL, as it is when the operation could not begin. */
bool later_answer(const struct call *call, struct pending *pending, struct later later);

/* Sends the failure. */
void later_refuse(const struct call *call, const struct outcome *outcome);
