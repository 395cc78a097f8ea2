#pragma once

#include <event2/event.h>

#include "sessions/kernel/public.h"

/* The calls that one running cell has made of its caller's functions, until they are answered.
 *
 * They travel on the stdin channel, which is one client's own and drops nothing:
 *
 *   cellblock_call            from the kernel: {"id", "name", "args", "kwargs"}; ids rise
 *   cellblock_answer          to it, with the call as parent: {"result"} or {"error"}
 *   cellblock_call_withdrawn  from it: {"id"}, for which it no longer waits
 *   cellblock_calls_request   to it, from a gateway that has taken over
 *   cellblock_calls_reply     from it, and then each open call again
 *
 * So the kernel is what remembers open calls, and none is stored. */
struct host_calls;
struct execution;

/* Whether a message from a kernel is one of those. */
bool host_calls_is_for(const struct message *message);

/* `execution` has been sent, and its options name functions. */
struct host_calls *host_calls_new(struct event_base *loop, struct execution *execution,
                                  struct kernel *kernel, uint64_t client);
void host_calls_free(struct host_calls *calls);

/* The cell began under another gateway. */
void host_calls_ask_again(struct host_calls *calls);

/* A new call wakes the execution's watchers that take calls. Accepts NULL. */
void host_calls_take(struct host_calls *calls, struct message *message);

/* All but the id are JSON, and last until the loop next turns. */
struct host_call {
    int64_t id;
    struct bytes name;
    struct bytes args;
    struct bytes kwargs;
};

/* Finds the first open call after the one numbered `after`. A call fails soon if no watcher takes
 * calls, unless it `is_claimed` by a client that will answer without staying. Accepts NULL. */
bool host_calls_next(struct host_calls *calls, int64_t after, bool is_claimed,
                     struct host_call *out);

/* A result or an error, as JSON that has been checked. */
struct host_answer {
    struct bytes result;
    struct bytes ename;  /* a string */
    struct bytes evalue; /* a string, with `ename` */
};

/* An ERROR_CONFLICT if that call is not open, as with NULL. After another error it stays open. */
bool host_calls_answer(struct host_calls *calls, int64_t id, const struct host_answer *answer,
                       struct error *err);
