#include <inttypes.h>
#include <math.h>

#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/common/event_stream.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/command_clients.h"
#include "gateway/fronts/v1/command_model.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/members.h"

static bool read_window(json_t *json, struct window *window, struct error *err)
{
    static const char *const keys[] = {"rows", "columns", NULL};
    int64_t rows = window->rows;
    int64_t columns = window->columns;

    if (!json_field_only(json, keys, err) ||
        !json_field_integer(json, "rows", 1, UINT16_MAX, &rows, err) ||
        !json_field_integer(json, "columns", 1, UINT16_MAX, &columns, err))
        return false;
    *window = (struct window){(uint16_t)rows, (uint16_t)columns};
    return true;
}

static bool read_terminal(const json_t *body, struct window *window, struct error *err)
{
    json_t *terminal = NULL;

    if (!json_field_object(body, "terminal", &terminal, err))
        return false;
    if (!terminal)
        return true;
    *window = (struct window){.rows = 24, .columns = 80};
    return read_window(terminal, window, err) || error_wrap(err, "\"terminal\"");
}

/* `request` borrows from the other three. */
static bool read_request(json_t *body, struct string_list *argv, struct string_list *env,
                         struct command_request *request, struct error *err)
{
    static const char *const keys[] = {"command",    "argv",      "cwd",      "env",  "stdin",
                                       "open_stdin", "timeout_s", "terminal", "mode", NULL};
    const char *input = "";

    if (!json_field_only(body, keys, err) ||
        !json_field_string(body, "command", &request->shell_text, err) ||
        !json_field_strings(body, "argv", argv, err) ||
        !json_field_string(body, "cwd", &request->cwd, err) ||
        !argument_read_variables(body, "env", env, err) ||
        !json_field_string(body, "stdin", &input, err) ||
        !json_field_bool(body, "open_stdin", &request->keep_input_open, err) ||
        !json_field_number(body, "timeout_s", 0.001, V1_LONGEST_S, &request->timeout_s, err) ||
        !read_terminal(body, &request->terminal, err))
        return false;
    request->argv = json_is_array(json_object_get(body, "argv")) ? argv : NULL;
    request->env = env;
    request->input = bytes_of(input);
    return true;
}

static void answer_accepted(const struct call *call, const struct command *command)
{
    AUTO_BUFFER struct buffer model = {0};
    struct command_writer writer = {0};

    while (v1_command_write(&writer, command, &model))
        continue;
    http_respond(call->request, 202, "application/json", buffer_bytes(&model));
}

static void set_location(const struct call *call, const struct command *command)
{
    const struct v1 *v1 = call->front;
    AUTO_FREE char *location = alloc_format("%s/%s/commands/%s", v1->sessions_url, call->params[0],
                                            command_state(command)->id.text);

    http_response_header(call->request, "Location", location);
}

static bool start_command(const struct call *call, struct error *err)
{
    struct session *session = v1_find_running(call, err);
    AUTO_STRINGS struct string_list argv = {0};
    AUTO_STRINGS struct string_list env = {0};
    struct command_request request = {.actor = call->caller->name};
    enum v1_mode mode;

    if (!session || !read_request(call->body, &argv, &env, &request, err) ||
        !v1_read_mode(call, &mode, err) || !v1_read_idempotency(call, &request.idempotency, err))
        return false;

    /* Whoever asks for a terminal needs its id before it can end. */
    bool chose_mode = mode != V1_WAIT || json_is_string(json_object_get(call->body, "mode"));
    if (request.terminal.rows > 0 && !chose_mode)
        mode = V1_DETACH;
    request.in_background = mode == V1_DETACH;

    struct command *command = command_start(session_commands(session), &request, err);
    if (!command)
        return false;
    set_location(call, command);
    if (mode == V1_WAIT)
        v1_command_await(call, command, INFINITY);
    else if (mode == V1_STREAM)
        v1_command_stream(call, command, (struct transcript_cursor){0}, READ_TEXT);
    else
        answer_accepted(call, command);
    return true;
}

/* The session may have stopped. */
static struct command_table *find_table(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};

    return v1_find(call, &found, err) ? manager_commands(v1->manager, found.record, err) : NULL;
}

static bool list_commands(const struct call *call, struct error *err)
{
    const struct command_table *table = find_table(call, err);
    AUTO_BUFFER struct buffer page = {0};
    int64_t limit = DEFAULT_PAGE;
    int64_t after = 0;

    if (!table || !v1_query_integer(call, "limit", 1, MAX_PAGE, &limit, err) ||
        !v1_query_integer(call, "after", 0, UINT32_MAX, &after, err))
        return false;

    struct command *command = command_after(table, (uint32_t)after);
    buffer_add(&page, "{");
    members_begin(&page, "commands", "[");
    for (int64_t i = 0; command && i < limit; i++) {
        members_separate(&page);
        v1_command_summary(&page, command);
        after = command_state(command)->number;
        command = command_after(table, (uint32_t)after);
    }

    AUTO_FREE char *next = command ? alloc_format("%" PRId64, after) : NULL;
    buffer_add(&page, "]");
    MEMBERS_CLOSE(&page, MEMBER_TEXT("next", next));
    http_respond(call->request, 200, "application/json", buffer_bytes(&page));
    return true;
}

static struct command *find_command(const struct call *call, struct error *err)
{
    struct command_table *table = find_table(call, err);

    return table ? command_find(table, call->params[1], err) : NULL;
}

static bool get_command(const struct call *call, struct error *err)
{
    struct command *command = find_command(call, err);
    double wait_s = 0;

    if (!command || !v1_query_number(call, "wait_s", 0, V1_LONGEST_S, &wait_s, err))
        return false;
    v1_command_await(call, command, wait_s);
    return true;
}

static bool delete_command(const struct call *call, struct error *err)
{
    struct command *command = find_command(call, err);

    if (!command)
        return false;
    command_forget(command);
    http_respond_empty(call->request, 204);
    return true;
}

static bool read_cursor(const struct call *call, const struct command *command,
                        struct transcript_cursor *cursor, struct error *err)
{
    const char *source;
    const char *text = event_stream_last_id(call->request, &source);

    return !text ||
           (transcript_parse_cursor(text, cursor) &&
            transcript_has(command_transcript(command), cursor)) ||
           error_set(err, ERROR_INVALID, "%s must be the id of one of this command's events",
                     source);
}

static bool stream_events(const struct call *call, struct error *err)
{
    struct command *command = find_command(call, err);
    struct transcript_cursor cursor = {0};
    bool wants_bytes = false;

    if (!command || !read_cursor(call, command, &cursor, err) ||
        !v1_query_switch(call, "base64", &wants_bytes, err))
        return false;
    v1_command_stream(call, command, cursor, wants_bytes ? READ_BYTES : READ_TEXT);
    return true;
}

static bool attach_terminal(const struct call *call, struct error *err)
{
    struct command *command = find_command(call, err);

    if (!command)
        return false;
    if (!command_state(command)->on_terminal)
        return error_set(err, ERROR_CONFLICT, "the command has no terminal");
    v1_command_attach(call, command);
    return true;
}

static bool write_input(const struct call *call, struct error *err)
{
    struct command *command = find_command(call, err);
    bool close = false;

    if (!command || !v1_query_switch(call, "close", &close, err) ||
        !command_check_input(command, err))
        return false;
    v1_command_feed(call, command, close);
    return true;
}

static bool signal_command(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"signal", NULL};
    struct command *command = find_command(call, err);
    int signal = 0;

    if (!command || !json_field_only(call->body, keys, err) ||
        !v1_signal_read(json_object_get(call->body, "signal"), &signal, err) ||
        !command_signal(command, signal, err))
        return false;
    http_respond_empty(call->request, 204);
    return true;
}

static bool resize_terminal(const struct call *call, struct error *err)
{
    struct command *command = find_command(call, err);
    struct window window = {0};

    if (!command || !read_window(call->body, &window, err) ||
        !json_field_require(call->body, "rows", err) ||
        !json_field_require(call->body, "columns", err) || !command_resize(command, window, err))
        return false;
    http_respond_empty(call->request, 204);
    return true;
}

V1_AWAKE(start_command)

const struct route v1_command_routes[] = {
    {"POST", "/v1/sessions/{id}/commands", ROUTE_JSON, start_command_awake, &by_id},
    {"GET", "/v1/sessions/{id}/commands", 0, list_commands, &by_id},
    {"GET", "/v1/sessions/{id}/commands/{command}", 0, get_command, &by_id},
    {"DELETE", "/v1/sessions/{id}/commands/{command}", 0, delete_command, &by_id},
    {"GET", "/v1/sessions/{id}/commands/{command}/events", 0, stream_events, &by_id},
    {"GET", "/v1/sessions/{id}/commands/{command}/terminal", 0, attach_terminal, &by_id},
    {"POST", "/v1/sessions/{id}/commands/{command}/stdin", 0, write_input, &by_id},
    {"POST", "/v1/sessions/{id}/commands/{command}/signal", ROUTE_JSON, signal_command, &by_id},
    {"POST", "/v1/sessions/{id}/commands/{command}/resize", ROUTE_JSON, resize_terminal, &by_id},
    {0},
};
