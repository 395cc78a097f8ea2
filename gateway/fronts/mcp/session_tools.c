/* The tools that start, look into, restart and close a session. */

#include "gateway/fronts/mcp/later.h"
#include "gateway/fronts/mcp/session_choice.h"
#include "gateway/fronts/mcp/table_text.h"
#include "gateway/fronts/mcp/tools.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "sessions/kernel/public.h"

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
            introspect_variables(kernel, (struct answer_receiver){on_variables, inquiry}, err);
    return inquiry->query != NULL;
}

const struct tool tool_list_variables = {
    "list_variables",
    "List a Python or R kernel's variables, with previews.",
    TOOL_READS,
    (const struct argument[]){
        {"kernel", "string", OPTIONAL, NULL},
        {0},
    },
    list_variables,
};

static bool restart(const struct mcp_call *call, struct error *err)
{
    const char *name = NULL;
    struct kernel *kernel = choose_kernel(call, &name, err);

    if (!kernel ||
        !ops_restart(kernel_session(kernel), call->client->caller, name ? kernel : NULL, err))
        return false;
    buffer_add(&call->exchange->answer.text,
               "The kernel was restarted. Its variables are gone; the files and cells are kept.");
    return tool_answer_when_ready(call, kernel_session(kernel), kernel);
}

const struct tool tool_restart = {
    "restart",
    "Restart the kernels, losing variables and keeping files.",
    TOOL_CHANGES,
    (const struct argument[]){
        {"kernel", "string", OPTIONAL, "Only this one"},
        {0},
    },
    restart,
};

static void announce(struct answer *answer, const struct session *session)
{
    buffer_format(&answer->text, "Started session %s. Pass that id as \"session\" in every call.",
                  session_id(session));
    MEMBERS_OPEN(&answer->structured, MEMBER_TEXT("session", session_id(session)));
}

static void describe_cloned(struct answer *answer, const struct outcome *outcome)
{
    announce(answer, outcome->session);
}

static bool new_session(const struct mcp_call *call, struct error *err)
{
    AUTO_REPOSITORY struct repository repository = {0};
    const char *url = NULL;
    const char *ref = NULL;

    if (!tool_read_name(call, "git_url", &url, err) ||
        !tool_read_name(call, "git_ref", &ref, err) ||
        ((url || ref) && !repository_parse(&repository, url ?: "", ref, err)))
        return false;

    struct session *session = choice_start_another(call, url != NULL, err);
    if (!session)
        return false;
    if (url)
        return tool_answer_later(call, ops_await_cloned(call->mcp->manager, session, &repository),
                                 NULL, describe_cloned);
    announce(&call->exchange->answer, session);
    return tool_answer_when_ready(call, session, session_kernel_at(session, 0));
}

const struct tool tool_new_session = {
    "new_session",
    "Start another sandbox, and return its id for \"session\". It is kept until unused for a week, "
    "by default.",
    TOOL_ADDS,
    (const struct argument[]){
        {"packages", "array", OPTIONAL, "As for pip"},
        {"image", "string", OPTIONAL, "An OCI image, if allowed"},
        {"git_url", "string", OPTIONAL, "A repository to clone"},
        {"git_ref", "string", OPTIONAL, NULL},
        {0},
    },
    new_session,
};

static bool close_session(const struct mcp_call *call, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!choice_find_existing(call, &found, err) ||
        !tool_answer_later(call,
                           ops_delete(call->mcp->manager, call->client->caller, found.record, err),
                           NULL, NULL))
        return false;
    buffer_format(&call->exchange->answer.text, "Closed session %s.", found.record->id.text);
    return true;
}

const struct tool tool_close_session = {
    "close_session", "Delete a session, with its variables and files.",
    TOOL_CHANGES,    (const struct argument[]){{0}},
    close_session,
};
