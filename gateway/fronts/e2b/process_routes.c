#include <math.h>
#include <signal.h>

#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/entries.h"
#include "gateway/fronts/e2b/processes.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/rpc.h"
#include "gateway/fronts/e2b/users.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"

enum {
    MAX_TAG_BYTES = 1024,
};

/* The running command after `command`, or the first if that is NULL. */
static struct command *next_running(const struct session *session, const struct command *command)
{
    struct command *next =
        command_after(session_commands(session), command ? command_state(command)->number : 0);

    while (next && !command_is_running(next))
        next = command_after(session_commands(session), command_state(next)->number);
    return next;
}

static json_t *note_of(const struct lease *lease, const struct command *command)
{
    return json_object_get(lease->processes, command_state(command)->id.text);
}

struct command *process_find(const struct lease *lease, const json_t *message, struct error *err)
{
    const struct session *session = lease_session(lease);
    json_t *selector = NULL;
    const char *tag = NULL;
    int64_t pid = 0;

    if (!json_field_require(message, "process", err) ||
        !json_field_object(message, "process", &selector, err) ||
        !json_field_integer(selector, "pid", 0, UINT32_MAX, &pid, err) ||
        !json_field_string(selector, "tag", &tag, err))
        return NULL;
    for (struct command *each = NULL; (each = next_running(session, each));) {
        const char *own_tag = json_string_value(json_object_get(note_of(lease, each), "tag"));

        if (tag ? own_tag && strcmp(own_tag, tag) == 0 : pid && command_state(each)->pid == pid)
            return each;
    }
    if (tag)
        error_set(err, ERROR_NOT_FOUND, "no running process has the tag \"%.64s\"", tag);
    else
        error_set(err, ERROR_NOT_FOUND, "no running process has the pid %lld", (long long)pid);
    return NULL;
}

/* Keeps what List shows of a new command, and forgets those that have ended. */
static void note(struct lease *lease, const struct command *command, json_t *config,
                 const char *tag)
{
    json_t *kept = json_object();

    for (const struct command *each = NULL; (each = next_running(lease_session(lease), each));)
        json_object_set(kept, command_state(each)->id.text, note_of(lease, each));
    json_object_set_new(
        kept, command_state(command)->id.text,
        json_pack("{s{sO sO* sO* sO*} ss*}", "config", "cmd", json_object_get(config, "cmd"),
                  "args", json_object_get(config, "args"), "envs", json_object_get(config, "envs"),
                  "cwd", json_object_get(config, "cwd"), "tag", tag));
    json_decref(lease->processes);
    lease->processes = kept;
    lease_save(lease);
}

/* The SDKs always ask for a login shell, whose /etc/profile would take the kernel's own programs
 * off PATH. */
static bool read_argv(const json_t *config, struct string_list *argv, struct error *err)
{
    AUTO_STRINGS struct string_list args = {0};
    const char *program = NULL;

    if (!json_field_require(config, "cmd", err) ||
        !json_field_string(config, "cmd", &program, err) ||
        !json_field_strings(config, "args", &args, err))
        return false;

    bool is_shell_option = strcmp(program, "/bin/bash") == 0;
    string_list_add(argv, program);
    for (size_t i = 0; i < args.count; i++) {
        bool is_login = strcmp(args.items[i], "-l") == 0;

        is_shell_option &= is_login || strcmp(args.items[i], "-i") == 0;
        if (!is_shell_option || !is_login)
            string_list_add(argv, args.items[i]);
    }
    return true;
}

/* Leaves `*window` alone if the message has no "pty". */
static bool read_window(const json_t *message, struct window *window, struct error *err)
{
    json_t *terminal = NULL;
    json_t *size = NULL;
    int64_t rows = 24;
    int64_t columns = 80;

    if (!json_field_object(message, "pty", &terminal, err) ||
        !json_field_object(terminal, "size", &size, err) ||
        !json_field_integer(size, "rows", 1, UINT16_MAX, &rows, err) ||
        !json_field_integer(size, "cols", 1, UINT16_MAX, &columns, err))
        return false;
    if (terminal)
        *window = (struct window){(uint16_t)rows, (uint16_t)columns};
    return true;
}

static bool read_config(const json_t *config, struct string_list *argv, struct string_list *env,
                        const char **cwd, struct error *err)
{
    if (!read_argv(config, argv, err) || !argument_read_variables(config, "envs", env, err) ||
        !json_field_string(config, "cwd", cwd, err))
        return false;
    return true;
}

static bool needs_unsealing(const struct call *call, const struct string_list *argv,
                            const char *cwd)
{
    bool is_wanted = path_beneath(JAIL_ROOT_HOME, cwd);

    if (user_is_root(call))
        return !ops_jail_meets(e2b_session(call), NEED_UNSEALED_JAIL);

    for (size_t i = 0; i < argv->count; i++)
        is_wanted = is_wanted || user_calls_sudo(argv->items[i]);
    return is_wanted && user_may_unseal(e2b_session(call));
}

static bool start_process(const struct call *call, struct error *err)
{
    struct session *session = e2b_session(call);
    AUTO_STRINGS struct string_list argv = {0};
    AUTO_STRINGS struct string_list env = {0};
    json_t *config = NULL;
    const char *tag = NULL;

    /* The call's time limit is the process's too, whether or not its client stays. */
    struct command_request request = {.actor = call->caller->name,
                                      .argv = &argv,
                                      .env = &env,
                                      .keep_input_open = true,
                                      .timeout_s =
                                          fmin((double)rpc_timeout_ms(call->request) / 1000,
                                               session_profile(session)->ceilings.timeout_s),
                                      .in_background = true};

    if (user_is_root(call)) {
        string_list_add(&argv, JAIL_SUDO);
        string_list_add(&argv, "--");
    }
    if (!json_field_require(call->body, "process", err) ||
        !json_field_object(call->body, "process", &config, err) ||
        !read_config(config, &argv, &env, &request.cwd, err) ||
        !read_window(call->body, &request.terminal, err) ||
        !json_field_bool(call->body, "stdin", &request.keep_input_open, err) ||
        !json_field_string(call->body, "tag", &tag, err))
        return false;
    if (tag && strlen(tag) > MAX_TAG_BYTES)
        return error_set(err, ERROR_INVALID, "\"tag\" is over %d bytes", MAX_TAG_BYTES);

    AUTO_FREE char *cwd = entry_resolve_path(entry_origin(call), request.cwd ?: "");
    if (needs_unsealing(call, &argv, cwd))
        return user_await_jail(call, NEED_UNSEALED_JAIL, start_process, err);
    request.cwd = cwd;

    struct command *command = command_start(session_commands(session), &request, err);
    if (!command)
        return false;
    note(call->subject, command, config, tag);
    process_stream_output(call, command, (struct transcript_cursor){0});
    return true;
}

/* As at E2B, what it wrote before is not repeated. */
static bool connect_to_process(const struct call *call, struct error *err)
{
    struct command *command = process_find(call->subject, call->body, err);
    struct transcript_cursor cursor = {0};
    struct piece gap = {0};

    if (!command)
        return false;
    while (transcript_skip(command_transcript(command), &cursor, &gap))
        continue;
    process_stream_output(call, command, cursor);
    return true;
}

static json_t *process_model(const struct lease *lease, const struct command *command)
{
    const struct command_state *state = command_state(command);
    struct string_list args = {state->argv.items + 1, state->argv.count - 1};
    json_t *model = json_pack("{sI s{ss so}}", "pid", (json_int_t)state->pid, "config", "cmd",
                              state->argv.items[0], "args", string_list_to_json(&args));

    json_object_update(model, note_of(lease, command));
    return model;
}

static bool list_processes(const struct call *call, struct error *err)
{
    json_t *list = json_array();

    for (const struct command *each = NULL; (each = next_running(e2b_session(call), each));) {
        if (command_state(each)->pid != 0)
            json_array_append_new(list, process_model(call->subject, each));
    }
    http_respond_json(call->request, 200, json_pack("{so}", "processes", list));
    return true;
}

static bool read_signal(const json_t *message, int *signal, struct error *err)
{
    const json_t *value = json_object_get(message, "signal");
    const char *name = json_string_value(value) ?: "";

    if (strcmp(name, "SIGNAL_SIGKILL") == 0 || json_integer_value(value) == SIGKILL)
        *signal = SIGKILL;
    else if (strcmp(name, "SIGNAL_SIGTERM") == 0 || json_integer_value(value) == SIGTERM)
        *signal = SIGTERM;
    else
        return error_set(err, ERROR_INVALID, "\"signal\" must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    return true;
}

static bool signal_process(const struct call *call, struct error *err)
{
    struct command *command = process_find(call->subject, call->body, err);
    int signal = 0;

    if (!command || !read_signal(call->body, &signal, err) || !command_signal(command, signal, err))
        return false;
    http_respond_json(call->request, 200, json_object());
    return true;
}

static bool resize_terminal(const struct call *call, struct error *err)
{
    struct command *command = process_find(call->subject, call->body, err);
    struct window window = {0};

    if (!command || !read_window(call->body, &window, err) ||
        (window.rows > 0 && !command_resize(command, window, err)))
        return false;
    http_respond_json(call->request, 200, json_object());
    return true;
}

const struct route e2b_process_routes[] = {
    {"POST", "/process.Process/List", ROUTE_JSON, list_processes, NULL},
    {"POST", "/process.Process/SendInput", ROUTE_LARGE_JSON, process_send_input, NULL},
    {"POST", "/process.Process/CloseStdin", ROUTE_JSON, process_close_input, NULL},
    {"POST", "/process.Process/SendSignal", ROUTE_JSON, signal_process, NULL},
    {"POST", "/process.Process/Update", ROUTE_JSON, resize_terminal, NULL},
    {0},
};

const struct route e2b_process_streams[] = {
    {"POST", "/process.Process/Start", ROUTE_JSON, start_process, NULL},
    {"POST", "/process.Process/Connect", ROUTE_JSON, connect_to_process, NULL},
    {"POST", "/process.Process/StreamInput", 0, process_stream_input, NULL},
    {0},
};
