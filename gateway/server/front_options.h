#pragma once

#include "sessions/policy/public.h"

/* The parts of the config that fronts are given. */

struct jupyter_options {
    const struct profiles *profiles;
    const char *default_kernel; /* may be NULL */
    double ping_interval_s;
    double replay_s;       /* how long a client's messages are kept after it disconnects */
    int64_t backlog_bytes; /* how many are kept, for a client that is away or slow */
};

struct v1_options {
    const struct profiles *profiles;
    const char *default_kernel; /* may be NULL */
    double keepalive_s;         /* the longest silence within an answer */
    bool is_anonymous;          /* so its admin has shown no token */
    struct previews *previews;  /* NULL unless browsers can reach this gateway */
};
