#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/embed.h"
#include "protocol/base/json_field.h"
#include "sessions/commands/public.h"
#include "sessions/session/ops/coding.h"
#include "sessions/session/ops/internal.h"

extern const char search_script[];
EMBED(search_script, "kernel-shim/python/search_files.py");

enum {
    DEFAULT_MATCHES = 100,
    MAX_MATCHES = 1000,
    MAX_RESULT_BYTES = 256 * 1024,
    TIMEOUT_S = 40, /* the script stops itself after half of it, with what it has found */
};

struct searching {
    struct pending base;
    struct command_watcher watcher;
};

/* The command is ours, so the session's list does not show it. */
static void let_go(struct pending *pending)
{
    struct searching *searching = (struct searching *)pending;
    struct command *command = searching->watcher.command;

    command_unwatch(&searching->watcher);
    if (command)
        command_forget(command);
}

static bool check_end(const struct command_state *state, struct error *err)
{
    if (state->status == COMMAND_FAILED) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "searching needs python3 in the jail, so run grep -rn instead: %s",
                         state->error ?: "it could not be run");
    }
    if (state->status == COMMAND_EXITED && state->exit_code != 0)
        return error_set(err, ERROR_CONFLICT, "python3 ended the search with %d", state->exit_code);
    return state->status == COMMAND_EXITED ||
           error_set(err, ERROR_CONFLICT, "the search was cut short: %s",
                     state->error ?: command_status_name(state->status));
}

/* The session's code may have replaced python3, so the form is checked like any input. */
static bool check_result(json_t *result, struct error *err)
{
    const char *refusal = json_string_value(json_object_get(result, "error"));
    json_t *matches = NULL;
    int is_truncated;

    if (refusal) {
        bool is_absent = json_is_true(json_object_get(result, "is_absent"));

        return error_set(err, is_absent ? ERROR_NOT_FOUND : ERROR_INVALID, "%s", refusal);
    }

    bool is_sound =
        json_unpack(result, "{so sb !}", "matches", &matches, "truncated", &is_truncated) == 0 &&
        json_is_array(matches);
    for (size_t i = 0; is_sound && i < json_array_size(matches); i++) {
        const char *text;
        json_int_t line;

        is_sound = json_unpack(json_array_get(matches, i), "{ss sI ss !}", "path", &text, "line",
                               &line, "text", &text) == 0;
    }
    return is_sound || error_set(err, ERROR_CONFLICT, "the jail's python3 gave no proper result");
}

static json_t *read_result(const struct command *command, struct error *err)
{
    const struct transcript *transcript = command_transcript(command);
    struct excerpt excerpt = transcript_excerpt(transcript, COMMAND_STDOUT);
    AUTO_BUFFER struct buffer text = {0};

    if (!check_end(command_state(command), err))
        return NULL;
    while (text.len <= MAX_RESULT_BYTES && transcript_read_excerpt(transcript, &excerpt, &text))
        continue;

    AUTO_JSON json_t *result =
        text.len <= MAX_RESULT_BYTES ? json_parse_object(buffer_bytes(&text), err) : NULL;
    return check_result(result, err) ? TAKE(result) : NULL;
}

static void on_gone(const struct command *command, void *context)
{
    struct error err;
    AUTO_JSON json_t *result = read_result(command, &err);

    let_go(context);
    pending_finish(context, &(struct outcome){.failure = result ? NULL : &err, .search = result});
}

static void on_change(void *context)
{
    struct searching *searching = context;

    if (!command_is_running(searching->watcher.command))
        on_gone(searching->watcher.command, searching);
}

static json_t *list_mounts(const struct jail_mounts *mounts)
{
    json_t *paths = json_array();

    for (size_t i = 0; i < mounts->count; i++)
        json_array_append_new(paths, json_string(mounts->items[i].jail));
    return paths;
}

static char *write_request(const json_t *arguments, const struct jail_mounts *mounts,
                           int64_t max_bytes, double seconds, struct error *err)
{
    const char *pattern = "";
    const char *path = "";
    const char *glob = "";
    bool is_literal = false;
    bool ignores_case = false;
    int64_t max_matches = DEFAULT_MATCHES;

    if (!json_field_require(arguments, "pattern", err) ||
        !json_field_string(arguments, "pattern", &pattern, err) ||
        !json_field_string(arguments, "path", &path, err) ||
        !json_field_string(arguments, "glob", &glob, err) ||
        !json_field_bool(arguments, "literal", &is_literal, err) ||
        !json_field_bool(arguments, "ignore_case", &ignores_case, err) ||
        !json_field_integer(arguments, "max_matches", 1, MAX_MATCHES, &max_matches, err))
        return NULL;

    AUTO_JSON json_t *request = json_pack(
        "{ss ss ss sb sb sI sI sf so}", "pattern", pattern, "path", path, "glob", glob, "literal",
        is_literal, "ignore_case", ignores_case, "max_matches", (json_int_t)max_matches,
        "max_bytes", (json_int_t)max_bytes, "seconds", seconds, "mounts", list_mounts(mounts));
    return json_to_text(request);
}

struct pending *ops_search_files(struct session *session, const struct owner *caller,
                                 const json_t *arguments, struct error *err)
{
    /* Isolated, so that nothing in the workspace is imported. */
    static const char *const words[] = {"python3", "-ISc", search_script};
    double timeout_s = MIN(TIMEOUT_S, session_profile(session)->ceilings.timeout_s);
    int64_t max_bytes = MIN(MAX_RESULT_BYTES, session_limits(session)->output_bytes);
    AUTO_FREE char *input =
        write_request(arguments, &session_profile(session)->mounts, max_bytes, timeout_s / 2, err);
    AUTO_STRINGS struct string_list argv = {0};

    if (!input || !ops_check_caller(session_record(session), caller, err))
        return NULL;
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        string_list_add(&argv, words[i]);

    struct command_request request = {
        .argv = &argv, .cwd = "/", .input = bytes_of(input), .timeout_s = timeout_s};
    struct command *command = command_start(session_commands(session), &request, err);
    if (!command)
        return NULL;

    struct searching *searching = pending_new(sizeof(*searching), let_go);
    searching->watcher =
        (struct command_watcher){.on_change = on_change, .on_gone = on_gone, .context = searching};
    command_watch(command, &searching->watcher);
    return &searching->base;
}
