#pragma once

#include "protocol/base/uuid.h"
#include "sessions/kernel/introspection/query.h"
#include "sessions/kernel/saved/pump.h"

/* How a transfer is put to a kernel in each language. */

typedef void dialect_answered(const struct message *reply, const struct error *err, void *context);

struct dialect {
    /* Has the kernel's helper carry out `order`, a JSON object whose "step" is "prepare" or
     * "run". */
    struct query *(*ask)(struct kernel *kernel, struct bytes order, double timeout_s,
                         dialect_answered *done, void *context, struct error *err);

    /* Appends what the helper answered. It is unchecked. */
    bool (*read_answer)(const struct message *reply, struct buffer *out, struct error *err);

    /* The body of the REQUEST_CALL_SEED that takes the socket to the helper. */
    json_t *(*describe_call)(struct uuid name, bool is_save);

    struct bytes (*greeting)(void);
    enum pump_mode load_mode;
};

/* NULL for a language whose state cannot be saved. */
const struct dialect *dialect_of(const struct kernel *kernel);
