#pragma once

#include "protocol/jupyter/message.h"

enum {
    ACTIVITY_MAX_SHELLS = 16
};

/* Whether a kernel is working for its users, going by its status messages. Subshells work side by
 * side, so each is followed by itself. Starts as {0}. */
struct activity {
    uint64_t busy_shells[ACTIVITY_MAX_SHELLS];
    size_t busy_count;
};

/* False for what front ends send by themselves, such as kernel_info, and for all that answers it.
 * `header` is a request's header, or the parent of a message from the kernel. */
bool activity_counts(struct bytes header);

/* Takes note of a message from the kernel for which activity_counts is true. */
void activity_follow(struct activity *activity, const struct message *message);

bool activity_is_busy(const struct activity *activity);

/* For a kernel whose earlier messages were missed: says what its main shell is doing. */
void activity_assume(struct activity *activity, bool is_busy);
