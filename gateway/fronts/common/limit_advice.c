#include "gateway/fronts/common/limit_advice.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"
#include "protocol/jupyter/compose.h"
#include "sessions/session/public.h"

#define BY_PATCH "PATCH /v1/sessions/%s with {\"limits\": {\"%s\": N}}"

static char *advise_operator(enum front front, const char *limit)
{
    if (front == FRONT_STAND_IN)
        return alloc_format("To have more, raise %s in the profile's \"ceilings\" or \"limits\", "
                            "in the file that --config names.",
                            limit);
    if (front == FRONT_JUPYTER)
        return alloc_format("To have more, start cellblock lab, or the operator's cellblock serve, "
                            "with --limit %s=N, or raise the profile's \"ceilings\".",
                            limit);
    return alloc_format("Only the operator can allow more, with %s--limit %s=N or in the profile's "
                        "\"ceilings\".",
                        front == FRONT_MCP ? "" : "cellblock serve ", limit);
}

char *limit_advice(enum front front, struct bytes cause, const char *session_id)
{
    const char *limit = death_limit_in(cause);

    if (!limit)
        return NULL;
    if (death_is_at_ceiling(cause))
        return advise_operator(front, limit);
    switch (front) {
    case FRONT_MCP:
        return alloc_format("To raise the limit, call set_limits with a larger %s.", limit);
    case FRONT_E2B:
        return alloc_format("To raise the limit, pass Sandbox.create a template that names a "
                            "profile with a larger %s, or " BY_PATCH ".",
                            limit, session_id, limit);
    case FRONT_JUPYTER:
        return alloc_format("To raise the limit, start cellblock lab with --limit %s=N, or a new "
                            "kernel with KERNEL_LIMITS=%s=N in its environment, or " BY_PATCH ".",
                            limit, limit, session_id, limit);
    case FRONT_STAND_IN:
        return alloc_format("To raise the limit, start Jupyter with KERNEL_LIMITS=%s=N in its "
                            "environment.",
                            limit);
    case FRONT_V1:
        break;
    }
    return alloc_format("To raise the limit, " BY_PATCH ".", session_id, limit);
}

/* What a cell begins with, if the kernel died before it. */
static bool is_restart_notice(const struct message *message)
{
    return message_is(message, "stream") &&
           bytes_starts_with(json_raw_inside(message_field(message, PART_CONTENT, "text")),
                             "[cellblock] The kernel was restarted");
}

struct message *limit_advice_after(enum front front, const struct kernel *kernel,
                                   const struct message *message)
{
    const struct death *death = kernel_death(kernel);

    if (!death || !death_limit_in(bytes_of(death->text)))
        return NULL;

    bool is_error = message_is(message, "error") &&
                    json_raw_says(message_field(message, PART_CONTENT, "ename"), "KernelDied");
    if (!is_error && !is_restart_notice(message))
        return NULL;

    AUTO_FREE char *advice =
        limit_advice(front, bytes_of(death->text), session_id(kernel_session(kernel)));
    struct author author = {0};

    author_follow(&author, message);
    return compose_notice(&author, message->parts[PART_PARENT], "%s %s",
                          is_error ? LIMIT_ADVICE_LOSSES : "The files are kept.", advice);
}
