#pragma once

#include <event2/event.h>

#include "sessions/policy/limits.h"
#include "sessions/policy/profile.h"
#include "sessions/store/public.h"

/* What a session lends to each of its parts: its sandbox, kernels, executions and commands. It
 * outlives them all. A part never calls its session. It reads this, and reports through a table of
 * handlers that it is given with it. */
struct part_context {
    struct event_base *loop;
    struct store *store;
    const struct state_dir *state;
    const struct record *record; /* until a spare is given out, its key is 0 and it has no owner */
    const struct limits *limits;
    struct profile *profile;
};
