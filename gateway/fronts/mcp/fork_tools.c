/* The tools that copy a session's state, and go back to it. */

#include "gateway/fronts/mcp/later.h"
#include "gateway/fronts/mcp/session_choice.h"
#include "gateway/fronts/mcp/tools.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/members.h"

#define DEFAULT_NAME "default"

enum {
    /* For running cells to end; within the 60 s that many clients give a call. */
    WAIT_S = 45,
    MAX_LOSSES_BYTES = 1500,
    MAX_STRUCTURED_BYTES = 8000,
};

/* Mounts have a note of their own, so that no number of other losses can crowd them out. */
static void note_losses(struct answer *answer, const json_t *not_carried, bool of_mounts,
                        const char *heading)
{
    AUTO_BUFFER struct buffer list = {0};
    size_t unlisted = 0;

    for (size_t i = 0; i < json_array_size(not_carried); i++) {
        const json_t *loss = json_array_get(not_carried, i);
        const char *kind = json_string_value(json_object_get(loss, "kind")) ?: "";

        if ((strcmp(kind, "mount") == 0) != of_mounts)
            continue;
        if (list.len >= MAX_LOSSES_BYTES)
            unlisted++;
        else
            buffer_format(&list, "%s%s %.200s", list.len > 0 ? "; " : "", kind,
                          json_string_value(json_object_get(loss, "name")) ?: "");
    }
    if (unlisted > 0)
        buffer_format(&list, "; and %zu more", unlisted);
    if (list.len > 0)
        answer_note(answer, "%s: %s", heading, list.data);
}

static void tell_losses(struct answer *answer, const json_t *not_carried, const char *about_mounts)
{
    AUTO_FREE char *text = json_to_text(not_carried);

    note_losses(answer, not_carried, true, about_mounts);
    note_losses(answer, not_carried, false, "Not carried over");
    if (json_array_size(not_carried) > 0 && strlen(text) <= MAX_STRUCTURED_BYTES) {
        buffer_add(&answer->structured, answer->structured.len > 0 ? "" : "{");
        members_add(&answer->structured, "not_carried", bytes_of(text));
    }
}

static void describe_fork(struct answer *answer, const struct outcome *outcome)
{
    const char *id = session_id(outcome->session);

    buffer_format(&answer->text,
                  "Forked. To work in the copy, give any tool session %s; close_session frees it.",
                  id);
    MEMBERS_OPEN(&answer->structured, MEMBER_TEXT("session", id));
    tell_losses(answer, outcome->not_carried,
                "Not copied, so what the fork changes there, it changes for the original too");
}

static bool fork_it(const struct mcp_call *call, struct error *err)
{
    bool with_variables = true;

    if (!json_field_bool(call->arguments, "variables", &with_variables, err))
        return false;

    struct session *session = choice_find_running(call, err);
    struct fork_request request = {.without_variables = !with_variables, .wait_s = WAIT_S};
    return session &&
           tool_answer_later(
               call, ops_fork(call->mcp->manager, session, call->client->caller, &request, err),
               NULL, describe_fork);
}

const struct tool tool_fork = {
    "fork",
    "Copy the session, with its Python variables and files, to try something. Returns the new id.",
    TOOL_ADDS,
    (const struct argument[]){
        {"variables", "boolean", OPTIONAL, "false for files only"},
        {0},
    },
    fork_it,
};

static struct session *find_named(const struct mcp_call *call, const char **name, struct error *err)
{
    *name = DEFAULT_NAME;
    return tool_read_name(call, "name", name, err) ? choice_find_running(call, err) : NULL;
}

static void describe_checkpoint(struct answer *answer, const struct outcome *outcome)
{
    tell_losses(answer, outcome->not_carried,
                "Not saved, so roll_back will not undo changes there");
}

static bool checkpoint(const struct mcp_call *call, struct error *err)
{
    const char *name;
    struct session *session = find_named(call, &name, err);

    if (!session)
        return false;

    AUTO_FREE char *text = alloc_format("Saved checkpoint \"%s\". roll_back returns to it.", name);
    return tool_answer_later(call, ops_checkpoint(session, call->client->caller, name, WAIT_S, err),
                             text, describe_checkpoint);
}

const struct tool tool_checkpoint = {
    "checkpoint",
    "Save the Python variables and files, for roll_back.",
    TOOL_ADDS,
    (const struct argument[]){
        {"name", "string", OPTIONAL, NULL},
        {0},
    },
    checkpoint,
};

static bool name_the_checkpoints(const struct session *session, struct error *err)
{
    AUTO_JSON json_t *checkpoints = checkpoints_list(session);
    AUTO_BUFFER struct buffer names = {0};
    struct error cause = *err;

    for (size_t i = 0; i < json_array_size(checkpoints); i++) {
        const json_t *name = json_object_get(json_array_get(checkpoints, i), "name");

        buffer_format(&names, "%s%s", i > 0 ? ", " : "", json_string_value(name));
    }
    return error_set(err, cause.kind, "%.200s; the session has %s", cause.message,
                     names.data ?: "none");
}

static void describe_rollback(struct answer *answer, const struct outcome *outcome)
{
    tell_losses(answer, outcome->not_carried, "Not rolled back, so changes there remain");
}

static bool roll_back(const struct mcp_call *call, struct error *err)
{
    const char *name;
    struct session *session = find_named(call, &name, err);

    if (!session)
        return false;

    AUTO_FREE char *text = alloc_format(
        "The variables and the workspace's files are back at checkpoint \"%s\".", name);
    struct pending *pending =
        ops_roll_back(call->mcp->manager, session, call->client->caller, name, err);
    if (!pending && err->kind == ERROR_NOT_FOUND)
        return name_the_checkpoints(session, err);
    return tool_answer_later(call, pending, text, describe_rollback);
}

const struct tool tool_roll_back = {
    "roll_back",
    "Return to a checkpoint, losing every change since.",
    TOOL_CHANGES,
    (const struct argument[]){
        {"name", "string", OPTIONAL, NULL},
        {0},
    },
    roll_back,
};
