#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/terminal_socket.h"
#include "gateway/fronts/jupyter/placements.h"
#include "gateway/fronts/jupyter/routes.h"
#include "gateway/fronts/jupyter/terminals.h"
#include "gateway/fronts/jupyter/workspace_choice.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_check.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"

enum {
    MAX_NAME_BYTES = 64
};

static json_t *model(const struct terminal *terminal)
{
    const struct record *record = session_record(terminal->session);

    return json_pack("{ss ss s{ss}}", "name", terminal->name, "last_activity",
                     clock_format(record->last_activity_us).text, "cellblock", "session_id",
                     record->id.text);
}

static bool next_terminal(const struct call *call, struct terminal *terminal)
{
    const struct registry *registry = call->front;

    return terminals_next(registry->terminals, call->caller->name,
                          workspace_choice_name(call->request), terminal);
}

static bool find(const struct call *call, const char *name, struct terminal *terminal,
                 struct error *err)
{
    *terminal = (struct terminal){0};
    while (next_terminal(call, terminal)) {
        if (strcmp(terminal->name, name) == 0)
            return true;
    }
    return error_set(err, ERROR_NOT_FOUND, "there is no terminal %.64s", name);
}

static bool list_terminals(const struct call *call, struct error *err)
{
    json_t *models = json_array();

    for (struct terminal each = {0}; next_terminal(call, &each);)
        json_array_append_new(models, model(&each));
    http_respond_json(call->request, 200, models);
    return true;
}

static bool get_terminal(const struct call *call, struct error *err)
{
    struct terminal terminal;

    if (!find(call, call->params[0], &terminal, err))
        return false;
    http_respond_json(call->request, 200, model(&terminal));
    return true;
}

static bool delete_terminal(const struct call *call, struct error *err)
{
    const struct registry *registry = call->front;
    struct terminal terminal;

    return find(call, call->params[0], &terminal, err) &&
           later_answer(call,
                        ops_stop(registry->manager, call->caller, session_record(terminal.session),
                                 STOP_AND_DELETE_IF_EMPTY, "a client closed its terminal", err),
                        (struct later){0});
}

/* A creation that waits until the shell runs, since its jail may fail to be built. */
struct opening {
    struct http_request *request;
    json_t *model;
    struct follower *follower;
};

static void opening_free(void *context)
{
    struct opening *opening = context;

    follower_free(opening->follower);
    json_decref(opening->model);
    free(opening);
}

static void answer_opened(const struct follower_end *end, void *context)
{
    struct opening *opening = context;
    const struct command_state *state = command_state(end->command);

    if (state->pid)
        http_respond_json(opening->request, 200, TAKE(opening->model));
    else
        http_respond_problem(opening->request, 500, "start_failed",
                             "the terminal could not start: %s", state->error ?: "it was stopped");
    opening_free(opening);
}

static bool await_pid(struct command *shell, void *context)
{
    bool runs = command_state(shell)->pid != 0;

    if (runs)
        answer_opened(&(struct follower_end){.command = shell}, context);
    return !runs;
}

static void answer_when_open(const struct call *call, const struct terminal *terminal)
{
    static const struct follower_handlers handlers = {answer_opened, .on_change = await_pid};
    const struct registry *registry = call->front;
    struct opening *opening = alloc_zeroed(sizeof(*opening));
    struct transcript_cursor start = {0};

    *opening = (struct opening){
        call->request, model(terminal),
        follow_command(registry->loop, terminal->shell, start, &handlers, opening)};
    http_request_on_cancel(call->request, opening_free, opening);
}

static bool check_name(const char *name, struct error *err)
{
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");

    return (len > 0 && len <= MAX_NAME_BYTES && name[len] == '\0') ||
           error_set(err, ERROR_INVALID, "\"name\" has 1 to %d letters, digits and '_'",
                     MAX_NAME_BYTES);
}

/* Or the terminal would silently have other files than the client's kernels. */
static bool check_workspace(const struct start_request *request, struct error *err)
{
    const char *wanted = string_list_variable(request->env, "KERNEL_WORKSPACE");

    return !wanted || !wanted[0] || strcmp(wanted, request->workspace) == 0 ||
           error_set(err, ERROR_INVALID,
                     "a terminal's workspace is named by ?workspace=, not by KERNEL_WORKSPACE");
}

/* The lowest number that is free. */
static char *choose_name(const struct call *call)
{
    AUTO_JSON json_t *taken = json_object();

    for (struct terminal each = {0}; next_terminal(call, &each);)
        json_object_set_new(taken, each.name, json_true());
    for (size_t number = 1;; number++) {
        AUTO_FREE char *name = alloc_format("%zu", number);

        if (!json_object_get(taken, name))
            return TAKE(name);
    }
}

static bool create_terminal(const struct call *call, struct error *err)
{
    struct registry *registry = call->front;
    AUTO_STRINGS struct string_list env = {0};
    struct pending *building = NULL;
    struct start_request request = {.env = &env,
                                    .owner = call->caller,
                                    .workspace = workspace_choice_name(call->request),
                                    .profile = workspace_choice_profile(call->request),
                                    .building = &building};
    struct terminal terminal;
    const char *wanted = NULL;

    if (!json_field_string(call->body, "name", &wanted, err) ||
        (wanted && !check_name(wanted, err)) ||
        !json_field_string(call->body, "cwd", &request.directory, err) ||
        !json_field_variables(call->body, "env", &env, err) || !check_workspace(&request, err))
        return false;
    if (wanted && find(call, wanted, &terminal, err)) {
        answer_when_open(call, &terminal);
        return true;
    }

    AUTO_FREE char *name = wanted ? alloc_string(wanted) : choose_name(call);
    AUTO_FREE char *cwd = NULL;
    struct session *session = registry_start_for_terminal(registry, &request, name, &cwd, err);

    if (!session)
        return later_answer(call, building, (struct later){.again = create_terminal});
    if (!terminals_start(registry->terminals, session, name, cwd, &terminal, err))
        return false;
    answer_when_open(call, &terminal);
    return true;
}

static void wrap_output(struct bytes output, struct buffer *message)
{
    buffer_add(message, "[\"stdout\",");
    json_raw_add_string(message, output);
    buffer_add(message, "]");
}

static uint16_t read_extent(struct json_raw_cursor *items)
{
    int64_t extent = 0;
    bool is_read = json_raw_next(items) && json_raw_integer(items->value, &extent);

    return is_read && extent > 0 && extent <= UINT16_MAX ? (uint16_t)extent : 0;
}

/* Not by jansson, which refuses the half of a surrogate pair that a browser may send. What is not
 * understood is passed over, as terminado passes over types that it does not know. */
static void unwrap_message(struct bytes message, struct command *shell, struct buffer *typed)
{
    AUTO_BUFFER struct buffer object = {0};

    buffer_add(&object, "{\"items\":");
    buffer_append(&object, message);
    buffer_add(&object, "}");
    if (!json_check_object(buffer_bytes(&object)))
        return;

    struct json_raw_cursor items = {.container = json_raw_member(buffer_bytes(&object), "items")};
    if (!json_raw_is_array(items.container) || !json_raw_next(&items))
        return;
    if (json_raw_says(items.value, "stdin") && json_raw_next(&items)) {
        json_raw_decode(items.value, typed);
    } else if (json_raw_says(items.value, "set_size")) {
        uint16_t rows = read_extent(&items);
        uint16_t columns = read_extent(&items);

        if (rows && columns)
            command_resize(shell, (struct window){rows, columns}, &(struct error){0});
    }
}

static bool open_socket(const struct call *call, struct error *err)
{
    static const struct terminal_protocol terminado = {"[\"setup\",{}]", "[\"disconnect\",1]",
                                                       wrap_output, unwrap_message};
    const struct registry *registry = call->front;
    struct terminal terminal;

    if (!find(call, call->params[0], &terminal, err))
        return false;
    terminal_socket_attach(registry->loop, call->request, terminal.shell, &terminado,
                           (int64_t)(registry->options->ping_interval_s * 1000));
    return true;
}

const struct route terminal_routes[] = {
    {"GET", "/api/terminals", 0, list_terminals, &by_chosen_workspace},
    {"POST", "/api/terminals", ROUTE_JSON, create_terminal, &by_chosen_workspace},
    {"GET", "/api/terminals/{name}", 0, get_terminal, &by_chosen_workspace},
    {"DELETE", "/api/terminals/{name}", 0, delete_terminal, &by_chosen_workspace},
    {"GET", "/terminals/websocket/{name}", 0, open_socket, &by_chosen_workspace},
    {0},
};
