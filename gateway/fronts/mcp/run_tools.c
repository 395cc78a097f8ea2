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

#define TIMEOUT_ARGUMENT                                                           \
    {                                                                              \
        "timeout_s", "number", OPTIONAL,                                           \
            "Stop it after this many seconds. The default is the session's limit." \
    }
#define WAIT_ARGUMENT                                                                   \
    {                                                                                   \
        "wait_s", "number", OPTIONAL,                                                   \
            "Answer after this many seconds (45) with the output so far and an id for " \
            "get_result, if "                                                           \
            "it is still running. It is not stopped."                                   \
    }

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
    "Run code as a notebook cell in a sandboxed Jupyter kernel, Python unless set up otherwise. "
    "Variables, imports and files are kept between calls. Returns what it printed, the value of "
    "its last expression, and any traceback. Plots come back as images, and a DataFrame as a "
    "table.",
    TOOL_RUNS_CODE,
    (const struct argument[]){
        {"code", "string", REQUIRED, "The code to run."},
        {"kernel", "string", OPTIONAL,
         "Another language, if installed, such as r, js or bash; or sql, for DuckDB over the files "
         "and Python's DataFrames. Languages share files but not variables."},
        {"parameters", "object", OPTIONAL, "For sql: a value to bind to each $name in the code."},
        {"result_variable", "string", OPTIONAL,
         "For sql: keep the result as a pandas DataFrame in this Python variable."},
        {"cell_id", "string", OPTIONAL,
         "Replace this cell's source and output, rather than adding a cell."},
        {"inputs", "array", OPTIONAL, "Answers to input() prompts, in order."},
        {"table_rows", "integer", OPTIONAL, "How many rows of a table to return (20), up to 1000."},
        {"restore_on_failure", "boolean", OPTIONAL,
         "If the code raises, times out or runs out of memory, put Python's variables back as they "
         "were before it."},
        TIMEOUT_ARGUMENT,
        WAIT_ARGUMENT,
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
    "Run a bash command in the sandbox, beside the kernel and with the same files. Returns stdout "
    "and stderr together, and the exit code unless that is 0. Each call has a new shell. What it "
    "starts with & runs on.",
    TOOL_RUNS_CODE,
    (const struct argument[]){
        {"command", "string", REQUIRED, "The command line."},
        {"cwd", "string", OPTIONAL, "The directory to run it in (/home/user)."},
        {"stdin", "string", OPTIONAL, "Its input."},
        TIMEOUT_ARGUMENT,
        WAIT_ARGUMENT,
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
    "Wait for code or a command that was still running, and return its result. Also reads the "
    "part of a long output that was left out.",
    TOOL_READS,
    (const struct argument[]){
        {"id", "string", REQUIRED, "The id that run_code or run_command gave."},
        {"offset", "integer", OPTIONAL, "Return only the output's text, from this byte on."},
        WAIT_ARGUMENT,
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
    "Stop running code as Ctrl-C would, keeping its variables, or kill a command. With an id, "
    "returns that one's result.",
    TOOL_CHANGES,
    (const struct argument[]){
        {"id", "string", OPTIONAL,
         "What to stop. Leave it out to stop whichever cells are running."},
        {0},
    },
    interrupt,
};
