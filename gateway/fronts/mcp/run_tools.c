/* The tools that run code and commands, and follow them up. */

#include <signal.h>

#include "gateway/fronts/mcp/session_choice.h"
#include "gateway/fronts/mcp/tools.h"
#include "gateway/fronts/mcp/waiting.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/nbformat/cell.h"
#include "protocol/nbformat/sql_options.h"
#include "sessions/executions/public.h"
#include "sessions/session/public.h"

enum {
    /* Many clients give up on a call after 60 s. */
    DEFAULT_WAIT_S = 45,
    MAX_WAIT_S = 3600,
    INTERRUPT_WAIT_S = 30,
    DEFAULT_TABLE_ROWS = 20,
    MAX_TABLE_ROWS = 1000,
};

static bool read_waiting(const json_t *arguments, struct waiting *waiting, struct error *err)
{
    waiting->wait_s = DEFAULT_WAIT_S;
    waiting->offset = -1;
    return json_field_number(arguments, "wait_s", 0, MAX_WAIT_S, &waiting->wait_s, err) &&
           json_field_integer(arguments, "offset", 0, INT64_MAX, &waiting->offset, err);
}

static bool read_timeout(const json_t *arguments, double *timeout_s, struct error *err)
{
    return json_field_number(arguments, "timeout_s", 0.001, INT32_MAX, timeout_s, err);
}

/* Some models fill in every argument, so empty parameters are none. */
static bool read_sql_options(const struct mcp_call *call, char **options, struct error *err)
{
    const char *parameters = NULL;
    const char *variable = NULL;

    if (!tool_read_name(call, "parameters", &parameters, err) ||
        !tool_read_name(call, "result_variable", &variable, err))
        return false;
    if (parameters && parameters[strspn(parameters, "{}[] \t\r\n")] == '\0' &&
        members_length(bytes_of(parameters)) == 0)
        parameters = NULL;
    return sql_options_make(parameters, variable, options, err);
}

static bool run_code(const struct mcp_call *call, struct error *err)
{
    const json_t *arguments = call->arguments;
    AUTO_STRINGS struct string_list inputs = {0};
    struct execution_request request = {.options = {.table_rows = DEFAULT_TABLE_ROWS}};
    struct waiting waiting = {.is_own = true};
    AUTO_FREE char *sql = NULL;
    const char *code = "";
    int64_t key;

    if (!json_field_string(arguments, "code", &code, err) ||
        !tool_read_name(call, "kernel", &request.kernel, err) ||
        !tool_read_name(call, "cell_id", &request.cell_id, err) ||
        !json_field_strings(arguments, "inputs", &inputs, err) ||
        !read_sql_options(call, &sql, err) ||
        !json_field_integer(arguments, "table_rows", 0, MAX_TABLE_ROWS, &request.options.table_rows,
                            err) ||
        !json_field_bool(arguments, "restore_on_failure", &request.options.restores, err) ||
        !read_timeout(arguments, &request.options.timeout_s, err) ||
        !read_waiting(arguments, &waiting, err))
        return false;
    if (request.cell_id && !cell_id_is_valid(bytes_of(request.cell_id)))
        return error_set(err, ERROR_INVALID, "\"cell_id\" must be 1 to 64 letters, digits, - or _");
    request.code = bytes_of(code);
    request.options.inputs = inputs;
    request.options.sql = sql;

    struct session *session = choice_find_running(call, err);
    if (!session || !ops_execute(session, call->client->caller, &request, &key, err))
        return false;
    waiting_for_execution(call->exchange, session, key, &waiting);
    return true;
}

const struct tool tool_run_code = {
    "run_code",
    "Run a notebook cell, in Python by default. Variables last between calls. Returns its output, "
    "last expression and any traceback. Plots come as images, a DataFrame as a table.",
    TOOL_RUNS_CODE,
    (const struct argument[]){
        {"code", "string", REQUIRED, NULL},
        {"kernel", "string", OPTIONAL,
         "Another language, or sql for DuckDB over files and DataFrames"},
        {"parameters", "object", OPTIONAL, "sql: a value for each $name"},
        {"result_variable", "string", OPTIONAL, "sql: the Python variable for its DataFrame"},
        {"cell_id", "string", OPTIONAL, "Replace this cell"},
        {"inputs", "array", OPTIONAL, "Answers to input()"},
        {"table_rows", "integer", OPTIONAL, "(20)"},
        {"restore_on_failure", "boolean", OPTIONAL, "Undo its changes to variables if it fails"},
        {"timeout_s", "number", OPTIONAL, "Stop it after this long"},
        {"wait_s", "number", OPTIONAL,
         "Answer after this long (45), with an id for get_result; it runs on"},
        {0},
    },
    run_code,
};

static bool run_command(const struct mcp_call *call, struct error *err)
{
    struct command_request request = {.actor = owner_name(call->client->caller)};
    struct waiting waiting = {.is_own = true};
    const char *input = "";

    if (!json_field_string(call->arguments, "command", &request.shell_text, err) ||
        !tool_read_name(call, "cwd", &request.cwd, err) ||
        !json_field_string(call->arguments, "stdin", &input, err) ||
        !read_timeout(call->arguments, &request.timeout_s, err) ||
        !read_waiting(call->arguments, &waiting, err))
        return false;
    request.input = bytes_of(input);

    struct session *session = choice_find_running(call, err);
    struct command *command =
        session ? command_start(session_commands(session), &request, err) : NULL;
    if (command)
        waiting_for_command(call->exchange, command, &waiting);
    return command != NULL;
}

const struct tool tool_run_command = {
    "run_command",
    "Run a bash command beside the kernel, in a new shell. What it starts with & runs on.",
    TOOL_RUNS_CODE,
    (const struct argument[]){
        {"command", "string", REQUIRED, NULL},
        {"cwd", "string", OPTIONAL, NULL},
        {"stdin", "string", OPTIONAL, NULL},
        {"timeout_s", "number", OPTIONAL, NULL},
        {"wait_s", "number", OPTIONAL,
         "Answer after this long (45), with an id for get_result; it runs on"},
        {0},
    },
    run_command,
};

/* What an id stands for: a command, or else the execution of that key. */
struct subject {
    struct session *session; /* NULL if it has stopped */
    struct command *command;
    int64_t key;
};

static bool find_subject(const struct mcp_call *call, const char *id, struct subject *subject,
                         struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!choice_find_existing(call, &found, err))
        return false;

    struct command_table *table = manager_commands(call->mcp->manager, found.record, err);
    if (!table)
        return false;

    /* A session that is stopping still has executions to finish. */
    subject->session = manager_find_session(call->mcp->manager, found.record->id.text);
    subject->command = command_find(table, id, err);
    if (subject->command || history_find(call->mcp->store, found.record, id, &subject->key, err))
        return true;
    if (err->kind == ERROR_NOT_FOUND)
        error_set(err, ERROR_NOT_FOUND, "the session has no execution or command \"%.64s\"", id);
    return false;
}

static bool get_result(const struct mcp_call *call, struct error *err)
{
    struct waiting waiting = {0};
    struct subject subject = {0};
    const char *id = "";

    if (!json_field_string(call->arguments, "id", &id, err) ||
        !read_waiting(call->arguments, &waiting, err) || !find_subject(call, id, &subject, err))
        return false;
    if (subject.command)
        waiting_for_command(call->exchange, subject.command, &waiting);
    else
        waiting_for_execution(call->exchange, subject.session, subject.key, &waiting);
    return true;
}

const struct tool tool_get_result = {
    "get_result",
    "Wait for a cell or command, or read the rest of its output.",
    TOOL_READS,
    (const struct argument[]){
        {"id", "string", REQUIRED, NULL},
        {"offset", "integer", OPTIONAL, "The byte to read from"},
        {"wait_s", "number", OPTIONAL, "(45)"},
        {0},
    },
    get_result,
};

static bool interrupt_kernels(const struct mcp_call *call, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!choice_find_existing(call, &found, err))
        return false;
    if (found.session && !ops_interrupt(found.session, call->client->caller, NULL, err))
        return false;
    buffer_add(&call->exchange->answer.text, "Any running cell was sent an interrupt.");
    answer_send(call->exchange);
    return true;
}

static bool interrupt(const struct mcp_call *call, struct error *err)
{
    struct waiting waiting = {.wait_s = INTERRUPT_WAIT_S, .offset = -1};
    struct subject subject = {0};
    const char *id = NULL;

    if (!tool_read_name(call, "id", &id, err))
        return false;
    if (!id)
        return interrupt_kernels(call, err);
    if (!find_subject(call, id, &subject, err))
        return false;
    if (subject.command) {
        if (command_is_running(subject.command) && !command_signal(subject.command, SIGKILL, err))
            return false;
        waiting_for_command(call->exchange, subject.command, &waiting);
        return true;
    }
    if (subject.session &&
        !ops_cancel_execution(subject.session, call->client->caller, subject.key, err))
        return false;
    waiting_for_execution(call->exchange, subject.session, subject.key, &waiting);
    return true;
}

const struct tool tool_interrupt = {
    "interrupt",
    "Interrupt code, keeping its variables, or kill a command.",
    TOOL_CHANGES,
    (const struct argument[]){
        {"id", "string", OPTIONAL, "(all running cells)"},
        {0},
    },
    interrupt,
};
