/* The tools that show and apply what a session has changed in its `cow` mounts. One that has
 * none is shown the changes in the repository that is its workspace. */

#include <inttypes.h>
#include <sys/param.h>

#include "gateway/fronts/mcp/later.h"
#include "gateway/fronts/mcp/session_choice.h"
#include "gateway/fronts/mcp/tools.h"
#include "gateway/fronts/mcp/waiting.h"
#include "protocol/base/embed.h"
#include "protocol/base/json_field.h"
#include "protocol/base/utf8.h"

extern const char script_git_changes[];
EMBED(script_git_changes, "kernel-shim/shell/git_changes.sh");

enum {
    MAX_LISTED = 100,
    GIT_WAIT_S = 45,
};

struct preview {
    struct exchange *exchange;
    struct workspace workspace;
    struct pending *pending;
    struct download *download;
    int64_t offset;
    int64_t size;
};

static void preview_clear(void *context)
{
    struct preview *preview = context;

    pending_cancel(preview->pending);
    download_close(preview->download);
    workspace_clear(&preview->workspace);
}

static void on_open(void *context, const struct file_entry *entry)
{
    struct preview *preview = context;

    download_read(preview->download, preview->offset,
                  MIN(preview->size - preview->offset, ANSWER_MAX_TEXT_BYTES));
}

static void on_piece(void *context, struct bytes page)
{
    struct preview *preview = context;
    struct answer *answer = &preview->exchange->answer;

    if (preview->offset + (int64_t)page.len < preview->size)
        page.len -= utf8_unfinished_len(page);
    buffer_append(&answer->text, page);

    int64_t end = preview->offset + (int64_t)page.len;
    if (end < preview->size)
        answer_note(answer,
                    "%" PRId64 " more bytes. Read on with offset %" PRId64 ", or name a path",
                    preview->size - end, end);
    answer_send(preview->exchange);
}

static void on_failed(void *context, const struct error *err)
{
    struct preview *preview = context;

    answer_fail(preview->exchange, err);
}

static void on_written(const struct outcome *outcome, void *context)
{
    static const struct download_handlers handlers = {on_open, on_piece, on_failed};
    struct preview *preview = context;
    struct error err;

    preview->pending = NULL;
    if (outcome->failure) {
        on_failed(preview, outcome->failure);
        return;
    }
    preview->size = outcome->review->patch_bytes;
    if (preview->offset >= preview->size) {
        answer_note(&preview->exchange->answer, preview->size ? "No more changes" : "No changes");
        answer_send(preview->exchange);
        return;
    }
    preview->download =
        download_open_own(&preview->workspace, outcome->review->patch_fd, &handlers, preview, &err);
    if (!preview->download)
        on_failed(preview, &err);
}

static bool ask_git(const struct mcp_call *call, const char *path, int64_t offset,
                    struct error *err)
{
    const char *const words[] = {"/bin/bash", "-c", script_git_changes, "changes", path ?: ""};
    struct session *session = choice_find_running(call, err);
    AUTO_STRINGS struct string_list argv = {0};

    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        string_list_add(&argv, words[i]);

    struct command_request request = {.actor = owner_name(call->client->caller), .argv = &argv};
    struct command *command =
        session ? command_start(session_commands(session), &request, err) : NULL;
    if (command)
        waiting_for_command(call->exchange, command, &(struct waiting){GIT_WAIT_S, offset, true});
    return command != NULL;
}

static bool show_changes(const struct mcp_call *call, struct error *err)
{
    static const struct work_class class = {.clear = preview_clear};
    struct preview *preview = exchange_begin_work(call->exchange, &class, sizeof(*preview));
    struct manager *manager = call->mcp->manager;
    AUTO_STRINGS struct string_list paths = {0};
    AUTO_FOUND struct found found = {0};
    const char *path = NULL;

    if (!tool_read_name(call, "path", &path, err) ||
        !json_field_integer(call->arguments, "offset", 0, INT64_MAX, &preview->offset, err) ||
        !choice_find(call, &found, err))
        return false;

    const struct profile *profile = found_profile(&found, call->mcp->options.profiles);
    if (profile && !profile_has_views(profile))
        return ask_git(call, path, preview->offset, err);
    if (path)
        string_list_add(&paths, path);
    preview->exchange = call->exchange;
    preview->workspace = workspace_of(manager_workspaces(manager), found.record, NULL);
    preview->pending =
        ops_review(manager, call->client->caller, &found, call->mcp->options.profiles,
                   &(struct review_request){REVIEW_PREVIEW, path ? &paths : NULL}, err);
    if (preview->pending)
        pending_then(preview->pending, on_written, preview);
    return preview->pending != NULL;
}

const struct tool tool_show_changes = {
    "show_changes",
    "Show the session's changes as a diff: in its private copy of a folder, or else in the "
    "repository at ~.",
    TOOL_READS,
    (const struct argument[]){
        {"path", "string", OPTIONAL, NULL},
        {"offset", "integer", OPTIONAL, "The byte to read from"},
        {0},
    },
    show_changes,
};

static void describe_applied(struct answer *answer, const struct outcome *outcome)
{
    const struct survey *survey = outcome->review->survey;
    size_t count = 0;

    for (const struct surveyed_view *each = survey->items; each < survey->items + survey->count;
         each++) {
        for (size_t i = 0; i < each->changes.count; i++) {
            if (count++ < MAX_LISTED)
                buffer_format(&answer->text, "%s %s/%.200s\n",
                              change_kind_name(each->changes.items[i].kind), each->view->jail,
                              each->changes.items[i].path);
        }
    }
    answer_note(answer, "Changes applied: %zu", count);
}

static bool apply_changes(const struct mcp_call *call, struct error *err)
{
    AUTO_STRINGS struct string_list paths = {0};
    AUTO_FOUND struct found found = {0};

    if (!call->mcp->options.may_apply)
        return error_set(err, ERROR_FORBIDDEN,
                         "the operator has not allowed agents to apply changes (mcp_may_apply)");
    if (!json_field_strings(call->arguments, "paths", &paths, err) ||
        !choice_find_existing(call, &found, err))
        return false;

    /* Some models fill in every argument. */
    struct review_request request = {REVIEW_APPLY, paths.count > 0 ? &paths : NULL};
    return tool_answer_later(call,
                             ops_review(call->mcp->manager, call->client->caller, &found,
                                        call->mcp->options.profiles, &request, err),
                             NULL, describe_applied);
}

const struct tool tool_apply_changes = {
    "apply_changes",
    "Write the private copy's changes to the user's own files, unless those have changed.",
    TOOL_CHANGES,
    (const struct argument[]){
        {"paths", "array", OPTIONAL, "Only these"},
        {0},
    },
    apply_changes,
};

bool tool_is_of_use(const struct tool *tool, const struct mcp_options *options)
{
    if (tool != &tool_apply_changes)
        return true;
    for (size_t i = 0; options->may_apply && i < options->profiles->count; i++) {
        if (profile_has_views(options->profiles->items[i]))
            return true;
    }
    return false;
}
