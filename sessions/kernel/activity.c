#include "sessions/kernel/activity.h"

#include "protocol/base/hash.h"
#include "protocol/base/json_raw.h"

static const char *const housekeeping[] = {
    "kernel_info_request",     "comm_info_request",       "debug_request",
    "shutdown_request",        "interrupt_request",       "usage_request",
    "create_subshell_request", "delete_subshell_request", "list_subshell_request",
};

bool activity_counts(struct bytes header)
{
    struct bytes type = json_raw_inside(json_raw_member(header, "msg_type"));

    for (size_t i = 0; i < ARRAY_LEN(housekeeping); i++) {
        if (bytes_is(type, housekeeping[i]))
            return false;
    }
    return type.len > 0;
}

void activity_follow(struct activity *activity, const struct message *message)
{
    bool busy = message_is_status(message, "busy");

    if (!busy && !message_is_status(message, "idle"))
        return;

    uint64_t shell =
        hash_bytes(json_raw_inside(message_field(message, PART_PARENT, "subshell_id")));
    size_t i = 0;

    while (i < activity->busy_count && activity->busy_shells[i] != shell)
        i++;
    if (busy && i == activity->busy_count && i < ACTIVITY_MAX_SHELLS)
        activity->busy_shells[activity->busy_count++] = shell;
    else if (!busy && i < activity->busy_count)
        activity->busy_shells[i] = activity->busy_shells[--activity->busy_count];
}

bool activity_is_busy(const struct activity *activity)
{
    return activity->busy_count > 0;
}

void activity_assume(struct activity *activity, bool is_busy)
{
    if (!is_busy)
        *activity = (struct activity){0};
    else if (activity->busy_count == 0)
        activity->busy_shells[activity->busy_count++] = hash_bytes(BYTES(""));
}
