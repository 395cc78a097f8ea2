/* The tools that start, look into, restart and close a session. */

#include "gateway/fronts/common/action.h"
#include "gateway/fronts/mcp/session_choice.h"
#include "gateway/fronts/mcp/table_text.h"
#include "gateway/fronts/mcp/tools.h"
#include "protocol/base/json_raw.h"
#include "sessions/kernel/introspection/introspect.h"
#include "sessions/session/ops.h"

enum {
    KERNEL_WAIT_S = 45
};

static struct kernel *choose_kernel(const struct mcp_call *call, const char **name,
                                    struct error *err)
{
    struct session *session =
        tool_read_name(call, "kernel", name, err) ? choice_find_running(call, err) : NULL;

    return session ? session_choose_kernel(session, *name, err) : NULL;
}

struct inquiry {
    struct exchange *exchange;
    struct query *query;
};

static void inquiry_clear(void *context)
{
    struct inquiry *inquiry = context;

    query_cancel(inquiry->query);
}

static void show_variable(struct bytes variable, struct buffer *text)
{
    struct bytes shape = json_raw_member(variable, "shape");

    table_write_cell(json_raw_member(variable, "name"), text);
    buffer_add(text, ": ");
    table_write_cell(json_raw_member(variable, "type"), text);
    if (json_raw_is_array(shape))
        table_write_cell(shape, text);
    buffer_add(text, " = ");
    table_write_cell(json_raw_member(variable, "preview"), text);
    buffer_add(text, "\n");
}

static void on_variables(struct bytes listing, const struct error *err, void *context)
{
    struct inquiry *inquiry = context;
    struct answer *answer = &inquiry->exchange->answer;

    inquiry->query = NULL;
    if (err) {
        answer_fail(inquiry->exchange, err);
        return;
    }

    struct json_raw_cursor each = {.container = json_raw_member(listing, "variables")};
    size_t count = 0;

    for (; answer->text.len < ANSWER_MAX_TEXT_BYTES && json_raw_next(&each); count++)
        show_variable(each.value, &answer->text);
    if (json_raw_next(&each) || bytes_is(json_raw_member(listing, "truncated"), "true"))
        answer_note(answer, "Only the first %zu are listed", count);
    else if (count == 0)
        answer_note(answer, "No variables");
    answer_send(inquiry->exchange);
}

static bool list_variables(const struct mcp_call *call, struct error *err)
{
    static const struct work_class class = {.clear = inquiry_clear};
    struct inquiry *inquiry = exchange_begin_work(call->exchange, &class, sizeof(*inquiry));
    struct kernel *kernel = choose_kernel(call, &(const char *){NULL}, err);

    inquiry->exchange = call->exchange;
    if (kernel)
        inquiry->query =
            introspect_variables(kernel, (struct listener){on_variables, inquiry}, err);
    return inquiry->query != NULL;
}

const struct tool tool_list_variables = {
    "list_variables",
    "List the variables of a Python or R kernel, each with its type, shape and a short preview.",
    TOOL_READS,
    (const struct argument[]){
        {"kernel", "string", OPTIONAL, "The language, if not the session's own."},
        {0},
    },
    list_variables,
};

/* An answer that is sent when a kernel is ready. */
struct vigil {
    struct exchange *exchange;
    struct kernel *kernel;
    struct observer observer;
};

static void vigil_clear(void *context)
{
    struct vigil *vigil = context;

    observer_remove(&vigil->observer);
}

static void vigil_end(void *context)
{
    struct vigil *vigil = context;

    answer_send(vigil->exchange);
}

static void on_change(enum kernel_change change, void *context)
{
    struct vigil *vigil = context;
    struct answer *answer = &vigil->exchange->answer;

    if (change == KERNEL_READY) {
        vigil_end(vigil);
    } else if (change != KERNEL_EXITED) {
        answer_note(answer, "But it could not start: %s",
                    change == KERNEL_DEAD ? kernel_death(vigil->kernel)->text : "it was shut down");
        answer->is_error = true;
        vigil_end(vigil);
    }
}

static void answer_when_ready(struct exchange *exchange, struct kernel *kernel)
{
    static const struct work_class class = {.expire = vigil_end, .clear = vigil_clear};
    struct vigil *vigil = exchange_begin_work(exchange, &class, sizeof(*vigil));

    *vigil = (struct vigil){exchange, kernel, {.on_change = on_change, .context = vigil}};
    kernel_observe(kernel, &vigil->observer);
    exchange_limit_wait(exchange, KERNEL_WAIT_S);
}

static bool restart(const struct mcp_call *call, struct error *err)
{
    const char *name = NULL;
    struct kernel *kernel = choose_kernel(call, &name, err);

    if (!kernel)
        return false;
    session_restart(kernel_session(kernel), name ? kernel : NULL, owner_name(call->client->caller));
    buffer_add(&call->exchange->answer.text,
               "The kernel was restarted. Its variables are gone; the files and cells are kept.");
    answer_when_ready(call->exchange, kernel);
    return true;
}

const struct tool tool_restart = {
    "restart",
    "Restart the session's kernels, stopping any running code and losing all variables. Files and "
    "cells are kept.",
    TOOL_CHANGES,
    (const struct argument[]){
        {"kernel", "string", OPTIONAL, "Restart only this language's kernel."},
        {0},
    },
    restart,
};

static bool new_session(const struct mcp_call *call, struct error *err)
{
    struct answer *answer = &call->exchange->answer;
    struct session *session = choice_start_another(call, err);

    if (!session)
        return false;
    buffer_format(&answer->text, "Started session %s. Pass that id as \"session\" in every call.",
                  session_id(session));
    buffer_format(&answer->structured, "{\"session\":\"%s\"", session_id(session));
    answer_when_ready(call->exchange, session_kernel_at(session, 0));
    return true;
}

const struct tool tool_new_session = {
    "new_session",
    "Start an empty sandbox, and return its id, which the other tools take as \"session\". Its "
    "variables last until it has gone unused for an hour, and its files for a week after that, "
    "unless the operator has set other times. close_session deletes it.",
    TOOL_ADDS,
    (const struct argument[]){{0}},
    new_session,
};

struct closing {
    struct exchange *exchange;
    struct end_wait wait;
};

static void closing_clear(void *context)
{
    struct closing *closing = context;

    end_wait_cancel(&closing->wait);
}

static void on_closed(const struct error *err, void *context)
{
    struct closing *closing = context;

    if (err)
        answer_fail(closing->exchange, err);
    else
        answer_send(closing->exchange);
}

static bool close_session(const struct mcp_call *call, struct error *err)
{
    static const struct work_class class = {.clear = closing_clear};
    AUTO_FOUND struct found found = {0};

    if (!choice_find_existing(call, &found, err) ||
        !action_delete_session(call->mcp->manager, found.record, owner_name(call->client->caller),
                               err))
        return false;
    buffer_format(&call->exchange->answer.text, "Closed session %s.", found.record->id.text);

    /* Its room under the caps is free by the time of the answer. */
    struct closing *closing = exchange_begin_work(call->exchange, &class, sizeof(*closing));
    *closing = (struct closing){call->exchange, {.done = on_closed, .context = closing}};
    if (!manager_await_end(call->mcp->manager, found.record->id.text, &closing->wait))
        answer_send(call->exchange);
    return true;
}

const struct tool tool_close_session = {
    "close_session",
    "Delete a session with its variables, files and cells. If that was the default session, "
    "the next call starts an empty one.",
    TOOL_CHANGES,
    (const struct argument[]){{0}},
    close_session,
};
