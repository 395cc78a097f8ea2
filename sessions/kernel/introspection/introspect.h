#pragma once

#include "sessions/kernel/introspection/query.h"

/* What a person or an agent may ask about a kernel's state, without running a cell. */

enum {
    /* How long an answer is waited for, besides the time that a kernel may need to start. */
    INTROSPECT_TIMEOUT_S = 10,
    INTROSPECT_MAX_VARIABLES = 1000,
    INTROSPECT_MAX_MATCHES = 10000,
    INTROSPECT_MAX_ANSWER_BYTES = 4 * 1024 * 1024,
};

/* `done` is as for query_send, but gets a JSON object that is known to have the stated shape. The
 * functions return NULL, without calling it, on failure. */
struct answer_receiver {
    void (*done)(struct bytes answer, const struct error *err, void *context);
    void *context;
};

/* A place in some code. `position` counts code points, and is negative for the end. */
struct code_position {
    struct bytes code; /* UTF-8 */
    int64_t position;
};

/* {"variables": [{"name", "type", "shape", "preview"}], "truncated"}, for Python and R. */
struct query *introspect_variables(struct kernel *kernel, struct answer_receiver receiver,
                                   struct error *err);

/* {"matches", "cursor_start", "cursor_end"} */
struct query *introspect_complete(struct kernel *kernel, struct code_position cursor,
                                  struct answer_receiver receiver, struct error *err);

/* {"found", "text", "data"}. `detail_level` is 0, or 1 for the source too. */
struct query *introspect_inspect(struct kernel *kernel, struct code_position cursor,
                                 int detail_level, struct answer_receiver receiver,
                                 struct error *err);
