#include "gateway/fronts/mcp/later.h"

#include <stdlib.h>

#include "gateway/fronts/mcp/session_choice.h"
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

/* A copy of a call, with all that it points to. */
struct postponed_tool {
    struct mcp_call call;
    struct mcp_client client;
    struct string_list texts;
    struct buffer params;
    struct pending *pending;
    char *news; /* of a build, until the client is told */
    bool (*run)(const struct mcp_call *call, struct error *err);
};

static void clear_postponed(void *context)
{
    struct postponed_tool *postponed = context;

    pending_cancel(postponed->pending);
    json_decref(postponed->call.arguments);
    string_list_clear(&postponed->texts);
    buffer_clear(&postponed->params);
    free(postponed->news);
}

static void describe_postponed(void *context, struct buffer *news)
{
    AUTO_FREE char *line = TAKE(((struct postponed_tool *)context)->news);

    if (line)
        buffer_add(news, line);
}

static void note_progress(const char *line, void *context)
{
    alloc_replace(&((struct postponed_tool *)context)->news, line);
}

static void run_postponed(const struct outcome *outcome, void *context)
{
    /* The tool may begin work of its own, which frees `context`. */
    struct postponed_tool postponed = *(struct postponed_tool *)context;
    struct error err;

    *(struct postponed_tool *)context = (struct postponed_tool){0};
    postponed.pending = NULL;
    postponed.call.client = &postponed.client;
    if (outcome->failure || !(postponed.run(&postponed.call, &err) ||
                              tool_run_once_built(&postponed.call, postponed.run, &err)))
        answer_fail(postponed.call.exchange, outcome->failure ?: &err);
    clear_postponed(&postponed);
}

static const char *keep(struct string_list *texts, const char *text)
{
    if (!text)
        return NULL;
    string_list_add(texts, text);
    return texts->items[texts->count - 1];
}

static struct postponed_tool *postpone(const struct mcp_call *call, struct pending *pending,
                                       bool (*run)(const struct mcp_call *call, struct error *err))
{
    static const struct work_class class = {.describe = describe_postponed,
                                            .clear = clear_postponed};
    struct postponed_tool *postponed =
        exchange_begin_work(call->exchange, &class, sizeof(*postponed));
    struct mcp_client *client = &postponed->client;

    *postponed = (struct postponed_tool){
        .call = *call, .client = *call->client, .pending = pending, .run = run};
    client->request = NULL;
    client->scope = keep(&postponed->texts, client->scope);
    client->name = keep(&postponed->texts, client->name);
    client->profile = keep(&postponed->texts, client->profile);
    client->kernel = keep(&postponed->texts, client->kernel);
    buffer_append(&postponed->params, call->params);
    postponed->call.params = buffer_bytes(&postponed->params);
    json_incref(call->arguments);
    pending_then(pending, run_postponed, postponed);
    return postponed;
}

void tool_run_later(const struct mcp_call *call, struct pending *pending,
                    bool (*run)(const struct mcp_call *call, struct error *err))
{
    postpone(call, pending, run);
}

bool tool_run_once_built(const struct mcp_call *call,
                         bool (*run)(const struct mcp_call *call, struct error *err),
                         const struct error *err)
{
    struct pending *building =
        err->kind == ERROR_UNAVAILABLE ? choice_await_environment(call) : NULL;

    if (!building)
        return false;
    ops_follow_build(building, note_progress, postpone(call, building, run));
    return true;
}
