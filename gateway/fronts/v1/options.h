#pragma once

#include "sessions/policy/profile.h"

struct v1_options {
    const struct profiles *profiles;
    const char *default_kernel; /* may be NULL */
    double keepalive_s;         /* the longest silence within an answer */
};
