#include "gateway/fronts/mcp/later.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"

enum {
    KERNEL_WAIT_S = 45
};

struct waiting_tool {
    struct exchange *exchange;
    struct pending *pending;
    char *text;
    void (*describe)(struct answer *answer, const struct outcome *outcome);
    bool describes_failure;
};

static void clear(void *context)
{
    struct waiting_tool *waiting = context;

    pending_cancel(waiting->pending);
    free(waiting->text);
}

static void on_done(const struct outcome *outcome, void *context)
{
    struct waiting_tool *waiting = context;

    waiting->pending = NULL;
    if (outcome->failure && !waiting->describes_failure) {
        answer_fail(waiting->exchange, outcome->failure);
        return;
    }
    if (waiting->text)
        buffer_add(&waiting->exchange->answer.text, waiting->text);
    if (waiting->describe)
        waiting->describe(&waiting->exchange->answer, outcome);
    answer_send(waiting->exchange);
}

static void begin(struct waiting_tool plan)
{
    static const struct work_class class = {.clear = clear};
    struct waiting_tool *waiting = exchange_begin_work(plan.exchange, &class, sizeof(*waiting));

    *waiting = plan;
    pending_then(plan.pending, on_done, waiting);
}

bool tool_answer_later(const struct mcp_call *call, struct pending *pending, const char *text,
                       void (*describe)(struct answer *answer, const struct outcome *outcome))
{
    if (pending)
        begin((struct waiting_tool){call->exchange, pending, alloc_string(text), describe, false});
    return pending != NULL;
}

static void describe_start(struct answer *answer, const struct outcome *outcome)
{
    if (!outcome->failure)
        return;
    answer_note(answer, "But it could not start: %s", outcome->death ?: "it was shut down");
    answer->is_error = true;
}

bool tool_answer_when_ready(const struct mcp_call *call, struct session *session,
                            struct kernel *kernel)
{
    struct pending *pending = ops_await_ready(call->mcp->manager, session, kernel, KERNEL_WAIT_S);

    begin((struct waiting_tool){call->exchange, pending, NULL, describe_start, true});
    return true;
}
