#include "sessions/session/ops/clone.h"

#include "protocol/base/embed.h"
#include "protocol/base/utf8.h"
#include "sessions/session/ops/internal.h"
#include "sessions/session/private.h"

extern const char clone_script[];
EMBED(clone_script, "kernel-shim/shell/clone.sh");

enum {
    EXIT_IN_THE_WAY = 17,
    EXIT_NO_GIT = 127,
    MAX_REASON_BYTES = 800,
};

struct cloning {
    struct pending base;
    struct manager *manager;
    struct uuid id;
    struct repository repository;
    struct pending *readiness;
    struct command_watcher watcher;
};

/* The command is ours, so the session's list does not show it. Returns the session, if it runs. */
static struct session *let_go(struct cloning *cloning)
{
    struct session *session = ops_running(cloning->manager, cloning->id.text);
    struct command *command = cloning->watcher.command;

    pending_cancel(cloning->readiness);
    command_unwatch(&cloning->watcher);
    if (command && session)
        command_forget(command);
    repository_clear(&cloning->repository);
    return session;
}

static void cancel(struct pending *pending)
{
    struct session *session = let_go((struct cloning *)pending);

    if (session)
        session_abandon(session, "its client left before the repository was cloned");
}

static void finish(struct cloning *cloning, struct outcome outcome)
{
    struct session *session = manager_find_session(cloning->manager, cloning->id.text);
    struct error err;

    if (!let_go(cloning) && !outcome.failure) {
        error_set(&err, ERROR_CONFLICT, "the session ended while the repository was cloned");
        outcome.failure = &err;
    }
    if (!outcome.failure)
        session_confirm(outcome.session = session);
    else if (session)
        session_abandon(session, "its repository could not be cloned");
    pending_finish(&cloning->base, &outcome);
}

/* The end of what git said, which is where its reason is. */
static struct bytes read_reason(const struct command *command, struct buffer *text)
{
    const struct transcript *transcript = command_transcript(command);
    struct excerpt excerpt = transcript_excerpt(transcript, COMMAND_STDERR);

    while (transcript_read_excerpt(transcript, &excerpt, text)) {
        if (text->len > MAX_REASON_BYTES)
            buffer_drop(text, utf8_boundary(buffer_bytes(text), text->len - MAX_REASON_BYTES));
    }
    return bytes_trim(buffer_bytes(text));
}

static bool check_end(const struct command *command, struct error *err)
{
    const struct command_state *state = command_state(command);
    int code = state->status == COMMAND_EXITED ? state->exit_code : -1;
    AUTO_BUFFER struct buffer text = {0};
    struct bytes reason = state->error ? bytes_of(state->error) : read_reason(command, &text);

    if (code == 0)
        return true;
    if (code == EXIT_NO_GIT)
        return error_set(err, ERROR_UNSUPPORTED, "\"git\": the profile's jails have no git");
    if (reason.len == 0)
        reason = code == EXIT_IN_THE_WAY ? BYTES("the workspace holds a repository already")
                                         : bytes_of(command_status_name(state->status));
    return error_set(err, code == EXIT_IN_THE_WAY ? ERROR_CONFLICT : ERROR_INVALID, "\"git\": %.*s",
                     (int)reason.len, reason.data);
}

static void on_command_gone(const struct command *command, void *cloning)
{
    struct error err;

    finish(cloning, (struct outcome){.failure = check_end(command, &err) ? NULL : &err});
}

static void on_command_change(void *context)
{
    struct cloning *cloning = context;

    if (!command_is_running(cloning->watcher.command))
        on_command_gone(cloning->watcher.command, cloning);
}

/* A command's variables, unlike its arguments, are neither stored nor logged. */
static bool start_git(struct cloning *cloning, struct session *session, struct error *err)
{
    const struct repository *repository = &cloning->repository;
    const char *const words[] = {"/bin/bash",     "-c",           clone_script, "clone",
                                 repository->url, repository->ref};
    AUTO_STRINGS struct string_list argv = {0};
    AUTO_STRINGS struct string_list env = {0};

    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        string_list_add(&argv, words[i]);
    string_list_set_variable(&env, "CLONE_ORIGIN", repository->origin ?: "");
    string_list_set_variable(&env, "CLONE_USER", repository->user ?: "");
    string_list_set_variable(&env, "CLONE_PASSWORD", repository->password ?: "");

    struct command_request request = {.actor = session_owner(session), .argv = &argv, .env = &env};
    struct command *command = command_start(session_commands(session), &request, err);

    if (!command)
        return false;
    audit_record(audit_on(session_record(session), request.actor), "git_clone",
                 json_pack("{so so}", "url", audit_text(repository->url), "ref",
                           audit_text(repository->ref)));
    cloning->watcher = (struct command_watcher){
        .on_change = on_command_change, .on_gone = on_command_gone, .context = cloning};
    command_watch(command, &cloning->watcher);
    return true;
}

static void on_first_kernel(const struct outcome *outcome, void *context)
{
    struct cloning *cloning = context;
    struct error err;

    cloning->readiness = NULL;
    if (outcome->failure)
        finish(cloning, *outcome);
    else if (!start_git(cloning, outcome->session, &err))
        finish(cloning, (struct outcome){.failure = &err});
}

struct pending *ops_await_cloned(struct manager *manager, struct session *session,
                                 const struct repository *repository)
{
    struct cloning *cloning = pending_new(sizeof(*cloning), cancel);

    cloning->manager = manager;
    cloning->id = session_record(session)->id;
    cloning->repository = repository_copy(repository);
    cloning->readiness =
        ops_await_ready(manager, session, session_kernel_at(session, 0), OPS_READY_WAIT_S);
    pending_then(cloning->readiness, on_first_kernel, cloning);
    return &cloning->base;
}
