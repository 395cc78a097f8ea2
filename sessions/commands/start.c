/* From a client's request to a command and REQUEST_START_COMMAND. */

#include <math.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/members.h"
#include "sessions/commands/memory.h"
#include "sessions/kernelspec/public.h"
#include "sessions/policy/public.h"
#include "sessions/sandbox/public.h"
#include "sessions/store/public.h"

#define SHELL "/bin/bash"
#define PLAIN_SHELL "/bin/sh"

/* It must fit in one packet to init. */
#define MAX_PLAN_BYTES (120 * KIB)

static bool choose_argv(const struct command_request *request, struct string_list *argv,
                        struct error *err)
{
    if (request->shell_text && request->argv)
        return error_set(err, ERROR_INVALID, "give \"command\" or \"argv\", not both");
    if (request->argv) {
        string_list_extend(argv, request->argv);
        return argv->count > 0 || error_set(err, ERROR_INVALID, "\"argv\" is empty");
    }
    if (!request->shell_text && request->terminal.rows == 0)
        return error_set(err, ERROR_INVALID, "\"command\" or \"argv\" is required");

    /* Not a login shell: /etc/profile would take the kernel's prefix off PATH. */
    string_list_add(argv, SHELL);
    if (request->shell_text) {
        string_list_add(argv, "-c");
        string_list_add(argv, request->shell_text);
    }
    return true;
}

/* Small images have no bash, and E2B's clients ask for it by name. */
static void replace_missing_shell(const struct profile *profile, struct string_list *argv)
{
    if (!profile->root || argv->count == 0 || strcmp(argv->items[0], SHELL) != 0)
        return;

    AUTO_FREE char *found = image_resolve(profile->root, SHELL);
    if (!found)
        alloc_replace(&argv->items[0], PLAIN_SHELL);
}

static bool choose_timeout(const struct part_context *part, const struct command_request *request,
                           double *timeout_s, struct error *err)
{
    const struct profile *profile = part->profile;
    double ceiling = profile->ceilings.timeout_s;

    if (request->timeout_s > ceiling) {
        return error_set(err, ERROR_INVALID, "\"timeout_s\" is %.15g, above the ceiling of %.15g",
                         request->timeout_s, ceiling);
    }
    if (request->timeout_s > 0)
        *timeout_s = request->timeout_s;
    else if (request->in_background || request->terminal.rows > 0)
        *timeout_s = profile->jupyter_timeout_s;
    else
        *timeout_s = part->limits->timeout_s;
    return true;
}

static json_t *write_plan(const struct command_table *table, const struct command_request *request,
                          const struct command_state *state, struct error *err)
{
    const char *given = request->cwd ? home_skip_tilde(request->cwd) : "";
    AUTO_FREE char *cwd = given[0] == '/'
                              ? alloc_string(given)
                              : alloc_format(JAIL_HOME "%s%s", given[0] ? "/" : "", given);
    AUTO_STRINGS struct string_list env = {0};

    string_list_extend(&env, &table->env);
    if (state->on_terminal)
        string_list_set_variable(&env, "TERM", "xterm-256color");
    if (request->env)
        string_list_merge_variables(&env, request->env);

    json_t *terminal = state->on_terminal ? json_pack("{si si}", "rows", request->terminal.rows,
                                                      "columns", request->terminal.columns)
                                          : NULL;
    AUTO_JSON json_t *plan =
        json_pack("{so so ss sI so*}", "argv", string_list_to_json(&state->argv), "env",
                  string_list_to_json(&env), "cwd", cwd, "timeout_ms",
                  (json_int_t)ceil(state->timeout_s * 1000), "terminal", terminal);
    if (!plan) {
        error_set(err, ERROR_INVALID, "an argument, a variable or \"cwd\" is not UTF-8");
        return NULL;
    }
    if (json_dumpb(plan, NULL, 0, JSON_COMPACT) > MAX_PLAN_BYTES) {
        error_set(err, ERROR_TOO_LARGE,
                  "the command and its variables are over %zu bytes; put the text in a file",
                  MAX_PLAN_BYTES);
        return NULL;
    }
    return TAKE(plan);
}

static bool make_room(struct command_table *table, struct error *err)
{
    const struct command *command;
    size_t running = 0;
    size_t remembered = 0;

    if (table->is_closed)
        return error_set(err, ERROR_CONFLICT, "the session is ending");
    TAILQ_FOREACH (command, &table->commands, entry) {
        running += command_is_running(command);
        remembered += !command->forgotten;
    }
    if (running >= CONTROL_MAX_COMMANDS)
        return error_set(err, ERROR_CONFLICT, "a session runs at most %d commands at once",
                         CONTROL_MAX_COMMANDS);
    return remembered < COMMAND_MAX_REMEMBERED || command_table_forget_oldest(table) ||
           error_set(err, ERROR_UNAVAILABLE, "clients are still reading %d commands' output",
                     COMMAND_MAX_REMEMBERED);
}

/* Input may be a script for a shell, so it belongs in the record. Variables may be secrets. */
static void record(const struct command *command, const struct command_request *request,
                   const json_t *plan)
{
    const struct command_state *state = &command->state;
    json_t *details = json_pack("{ss sO sb}", "command", state->id.text, "cwd",
                                json_object_get(plan, "cwd"), "terminal", state->on_terminal);

    audit_add_command(details, json_object_get(plan, "argv"), request->input);
    audit_record(audit_on(command->table->part->record, request->actor), "command", details);
}

static void state_clear(struct command_state *state)
{
    string_list_clear(&state->argv);
}

static struct command *find_repeated(const struct command_table *table, const char *key)
{
    struct command *command;

    TAILQ_FOREACH (command, &table->commands, entry) {
        if (key && command->idempotency_key && !command->forgotten &&
            strcmp(command->idempotency_key, key) == 0)
            break;
    }
    return command;
}

struct command *command_start(struct command_table *table, const struct command_request *request,
                              struct error *err)
{

    CLEANUP(state_clear) struct command_state state = {.on_terminal = request->terminal.rows > 0};

    if (!command_table_fill(table, err))
        return NULL;

    struct command *command = find_repeated(table, request->idempotency.key);
    if (command)
        return idempotency_check(&request->idempotency, (int64_t)command->fingerprint, err) &&
                       memory_load(command, err)
                   ? command
                   : NULL;
    if (request->input.len > COMMAND_MAX_WRITE_BYTES) {
        error_set(err, ERROR_TOO_LARGE, "\"stdin\" is over %d bytes", COMMAND_MAX_WRITE_BYTES);
        return NULL;
    }
    if (!sandbox_check_awake(table->sandbox, err) || !choose_argv(request, &state.argv, err) ||
        !choose_timeout(table->part, request, &state.timeout_s, err))
        return NULL;
    replace_missing_shell(table->part->profile, &state.argv);

    AUTO_JSON json_t *plan = write_plan(table, request, &state, err);
    if (!plan || !make_room(table, err) || !send_queue_open(table->send_queue, err))
        return NULL;

    state.id = uuid_new();
    state.number = table->last_number + 1;
    state.created_us = clock_wall_us();
    table->output_bytes = (size_t)table->part->limits->output_bytes;
    command = command_new(table, &state, table->output_bytes);
    command->idempotency_key = alloc_string(request->idempotency.key);
    command->fingerprint = request->idempotency.fingerprint;
    record(command, request, plan);
    send_queue_send(table->send_queue, REQUEST_START_COMMAND, command->state.number, 0,
                    control_encode(TAKE(plan)));
    command_send_input(command, request->input,
                       !request->keep_input_open && !command->state.on_terminal);
    command->has_changed = true;
    command_table_save(table);
    memory_enforce(table);
    command_table_note_use(table);
    return command;
}
