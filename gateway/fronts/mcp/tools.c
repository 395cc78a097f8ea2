#include "gateway/fronts/mcp/tools.h"

#include "gateway/fronts/mcp/later.h"
#include "gateway/fronts/mcp/session_choice.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_exact.h"
#include "protocol/base/json_field.h"
#include "protocol/base/members.h"

/* jansson may need eighty times the size of what it parses, unless that is a string. */
#define MAX_NESTED_ARGUMENT_BYTES (256 * KIB)

enum {
    MAX_CALLS_PER_CALLER = 256,
    MAX_ARGUMENTS = 16,
};

/* Every model that connects reads all of these, so together they stay under 2,500 tokens. */
static const struct tool *const tools[] = {
    &tool_run_code,     &tool_run_command,   &tool_get_result,     &tool_interrupt,
    &tool_read_file,    &tool_write_file,    &tool_edit_file,      &tool_list_files,
    &tool_search_files, &tool_show_changes,  &tool_apply_changes,  &tool_share,
    &tool_read_cells,   &tool_edit_cell,     &tool_list_variables, &tool_fork,
    &tool_checkpoint,   &tool_roll_back,     &tool_restart,        &tool_set_limits,
    &tool_new_session,  &tool_close_session,
};

static const struct argument session_argument = {"session", "string", OPTIONAL, NULL};

/* These start a session for a client that has no default one and names none. */
static bool may_begin(const struct tool *tool)
{
    return tool->effect == TOOL_RUNS_CODE || tool == &tool_write_file || tool == &tool_new_session;
}

static struct argument session_argument_of(const struct tool *tool, const struct mcp_client *client)
{
    struct argument argument = session_argument;

    if (tool == &tool_new_session)
        argument.description = "One whose settings to copy";
    else if (may_begin(tool))
        argument.description = choice_is_by_id(client)
                                   ? "The id that new_session gave. Pass it in every call"
                                   : "An id, if not the default session";
    return argument;
}

static void describe_argument(const struct argument *argument, json_t *properties, json_t *required)
{
    bool is_array = strcmp(argument->type, "array") == 0;

    json_object_set_new(properties, argument->name,
                        json_pack("{ss so* ss*}", "type", argument->type, "items",
                                  is_array ? json_pack("{ss}", "type", "string") : NULL,
                                  "description", argument->description));
    if (argument->need == REQUIRED)
        json_array_append_new(required, json_string(argument->name));
}

static json_t *describe_tool(const struct tool *tool, const struct mcp_client *client)
{
    struct argument session = session_argument_of(tool, client);
    json_t *properties = json_object();
    json_t *required = json_array();

    for (const struct argument *argument = tool->arguments; argument->name; argument++)
        describe_argument(argument, properties, required);
    describe_argument(&session, properties, required);
    return json_pack("{ss ss s{ss so so sb} s{sb sb sb}}", "name", tool->name, "description",
                     tool->description, "inputSchema", "type", "object", "properties", properties,
                     "required", required, "additionalProperties", false, "annotations",
                     "readOnlyHint", tool->effect == TOOL_READS, "destructiveHint",
                     tool->effect >= TOOL_CHANGES, "openWorldHint", tool->effect == TOOL_RUNS_CODE);
}

bool tools_list(const struct mcp_call *call, struct rpc_fault *fault)
{
    AUTO_JSON json_t *list = json_array();
    AUTO_BUFFER struct buffer result = {0};

    for (size_t i = 0; i < ARRAY_LEN(tools); i++) {
        if (tool_is_of_use(tools[i], &call->mcp->options))
            json_array_append_new(list, describe_tool(tools[i], call->client));
    }

    AUTO_FREE char *text = json_to_text(list);
    MEMBERS_OPEN(&result, MEMBER_RAW("tools", bytes_of(text)));
    exchange_respond_cacheable(call->exchange, &result, CACHE_FOR_ALL);
    return true;
}

static bool check_name(const struct tool *tool, struct bytes key, struct error *err)
{
    AUTO_BUFFER struct buffer known = {0};

    if (json_raw_says(key, session_argument.name))
        return true;
    for (const struct argument *argument = tool->arguments; argument->name; argument++) {
        if (json_raw_says(key, argument->name))
            return true;
        buffer_format(&known, "%s, ", argument->name);
    }
    return error_set(err, ERROR_INVALID, "%s has no argument %.*s; it takes %s%s", tool->name,
                     members_quote_len(key), key.data, buffer_bytes(&known).data,
                     session_argument.name);
}

static json_t *parse_arguments(const struct tool *tool, struct bytes text, struct error *err)
{
    struct json_raw_cursor each = {.container = text};

    for (size_t count = 0; json_raw_next(&each); count++) {
        if (!check_name(tool, each.key, err))
            return NULL;
        if (count == MAX_ARGUMENTS ||
            (!json_raw_is_string(each.value) && each.value.len > MAX_NESTED_ARGUMENT_BYTES)) {
            error_set(err, ERROR_TOO_LARGE, "%.*s is repeated, or is over %zu bytes",
                      members_quote_len(each.key), each.key.data, MAX_NESTED_ARGUMENT_BYTES);
            return NULL;
        }
    }
    return json_parse_object_keeping(text, "parameters", err);
}

static bool run(const struct tool *tool, struct mcp_call *call, struct error *err)
{
    if (exchange_count(call->mcp, call->client->caller) > MAX_CALLS_PER_CALLER)
        return error_set(err, ERROR_OVER_QUOTA, "%d calls are under way; wait for one to end",
                         MAX_CALLS_PER_CALLER);

    AUTO_JSON json_t *arguments = parse_arguments(tool, call->params, err);
    if (!arguments)
        return false;
    for (const struct argument *argument = tool->arguments; argument->name; argument++) {
        if (argument->need == REQUIRED && !json_field_require(arguments, argument->name, err))
            return false;
    }
    call->arguments = arguments;

    const char *session = NULL;
    if (!tool_read_name(call, session_argument.name, &session, err))
        return false;
    if (!session && !choice_has_default(call->client) && !may_begin(tool))
        return error_set(err, ERROR_INVALID, CHOICE_MISSING);
    if (tool->run(call, err))
        return true;

    /* A session that is still stopping can be run again in a moment. */
    struct pending *stopping =
        err->kind == ERROR_UNAVAILABLE
            ? ops_await_resumable(call->mcp->manager, call->exchange->answer.session.text)
            : NULL;
    if (stopping)
        tool_run_later(call, stopping, tool->run);
    return stopping || tool_run_once_built(call, tool->run, err);
}

/* Wrong arguments are the tool's failure and not the protocol's, so that the model sees why. */
bool tools_call(const struct mcp_call *call, struct rpc_fault *fault)
{
    struct bytes name = json_raw_member(call->params, "name");
    struct mcp_call inner = *call;
    struct error err;

    inner.params = json_raw_member(call->params, "arguments");
    if (inner.params.len == 0 || bytes_is(inner.params, "null"))
        inner.params = BYTES("{}");
    if (!json_raw_is_string(name))
        return rpc_fail(fault, RPC_INVALID_PARAMS, "\"name\" must be a string");
    if (!json_raw_is_object(inner.params))
        return rpc_fail(fault, RPC_INVALID_PARAMS, "\"arguments\" must be an object");
    for (size_t i = 0; i < ARRAY_LEN(tools); i++) {
        if (!json_raw_says(name, tools[i]->name))
            continue;
        if (!run(tools[i], &inner, &err))
            answer_fail(call->exchange, &err);
        return true;
    }
    return rpc_fail(fault, RPC_INVALID_PARAMS, "there is no tool %.*s", members_quote_len(name),
                    name.data);
}
