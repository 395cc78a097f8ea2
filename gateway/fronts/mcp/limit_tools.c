/* The tool that shows and changes a session's limits. */

#include "gateway/fronts/mcp/later.h"
#include "gateway/fronts/mcp/session_choice.h"
#include "gateway/fronts/mcp/tools.h"
#include "protocol/base/json_field.h"

static void describe(struct buffer *text, const struct limits *limits,
                     const struct limits *ceilings)
{
    buffer_format(text,
                  "memory_mb: %lld, at most %lld\ncpus: %g, at most %g\npids: %lld, at most %lld\n"
                  "disk_mb: %lld, at most %lld",
                  (long long)limits->memory_mb, (long long)ceilings->memory_mb, limits->cpus,
                  ceilings->cpus, (long long)limits->pids, (long long)ceilings->pids,
                  (long long)limits->disk_mb, (long long)ceilings->disk_mb);
}

static bool set_limits(const struct mcp_call *call, struct error *err)
{
    AUTO_JSON json_t *wish = json_copy(call->arguments);
    AUTO_FOUND struct found found = {.session = choice_find_running(call, err)};
    AUTO_BUFFER struct buffer text = {0};

    if (!found.session)
        return false;
    found.record = session_record(found.session);
    json_object_del(wish, "session");

    struct limits limits = *session_limits(found.session);
    if (!limits_read(&limits, wish, err))
        return false;
    describe(&text, &limits, &session_profile(found.session)->ceilings);
    return tool_answer_later(
        call, ops_amend(call->mcp->manager, call->client->caller, &found, wish, NULL, err),
        text.data, NULL);
}

const struct tool tool_set_limits = {
    "set_limits",
    "Change the session's limits, keeping its state. Returns them, with their ceilings.",
    TOOL_ADDS,
    (const struct argument[]){
        {"memory_mb", "integer", OPTIONAL, NULL},
        {"cpus", "number", OPTIONAL, NULL},
        {"pids", "integer", OPTIONAL, NULL},
        {"disk_mb", "integer", OPTIONAL, NULL},
        {0},
    },
    set_limits,
};
