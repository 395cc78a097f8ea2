/* The tools that edit and search files. */

#include "gateway/fronts/mcp/later.h"
#include "gateway/fronts/mcp/session_choice.h"
#include "gateway/fronts/mcp/tools.h"
#include "protocol/base/alloc.h"

static void describe_edit(struct answer *answer, const struct outcome *outcome)
{
    const struct replacement_result *replaced = &outcome->edit->replaced;
    AUTO_FREE char *path = home_spell(outcome->edit->path);

    if (replaced->count == 1)
        buffer_format(&answer->text, "Edited %s at line %zu.", path, replaced->line);
    else
        buffer_format(&answer->text, "Edited %s in %zu places, from line %zu.", path,
                      replaced->count, replaced->line);
    if (outcome->edit->other_names > 0)
        answer_note(answer, "Its other hard links keep the old text");
}

static bool edit_file(const struct mcp_call *call, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    return choice_find(call, &found, err) &&
           tool_answer_later(call,
                             ops_edit_file(call->mcp->manager, call->client->caller, &found,
                                           call->mcp->options.profiles, call->arguments, err),
                             NULL, describe_edit);
}

const struct tool tool_edit_file = {
    "edit_file",
    "Replace an exact piece of a file, which must occur once.",
    TOOL_CHANGES,
    (const struct argument[]){
        {"path", "string", REQUIRED, NULL},
        {"old", "string", REQUIRED, "With its indentation, and no line numbers"},
        {"new", "string", REQUIRED, NULL},
        {"all", "boolean", OPTIONAL, "Replace every occurrence"},
        {0},
    },
    edit_file,
};

static void describe_matches(struct answer *answer, const struct outcome *outcome)
{
    const json_t *matches = json_object_get(outcome->search, "matches");
    size_t shown = 0;

    for (; shown < json_array_size(matches) && answer->text.len < ANSWER_MAX_TEXT_BYTES; shown++) {
        const json_t *match = json_array_get(matches, shown);

        buffer_format(&answer->text, "%.1024s:%lld:%.2048s\n",
                      json_string_value(json_object_get(match, "path")),
                      json_integer_value(json_object_get(match, "line")),
                      json_string_value(json_object_get(match, "text")));
    }
    if (shown < json_array_size(matches) ||
        json_is_true(json_object_get(outcome->search, "truncated")))
        answer_note(answer, "The search stopped early. Narrow it by pattern, path or glob");
    else if (shown == 0)
        answer_note(answer, "No matches");
}

static bool search_files(const struct mcp_call *call, struct error *err)
{
    struct session *session = choice_find_running(call, err);

    return session &&
           tool_answer_later(call,
                             ops_search_files(session, call->client->caller, call->arguments, err),
                             NULL, describe_matches);
}

const struct tool tool_search_files = {
    "search_files",
    "Find lines in text files, as path:line:text. Skips what git ignores, node_modules and caches, "
    "unless path names them.",
    TOOL_READS,
    (const struct argument[]){
        {"pattern", "string", REQUIRED, "A Python regex"},
        {"path", "string", OPTIONAL, "A directory or file (~ and the user's folders)"},
        {"glob", "string", OPTIONAL, "Such as *.{c,h}, src/**/*.py or !*.md"},
        {"literal", "boolean", OPTIONAL, NULL},
        {"ignore_case", "boolean", OPTIONAL, NULL},
        {"max_matches", "integer", OPTIONAL, "(100)"},
        {0},
    },
    search_files,
};
