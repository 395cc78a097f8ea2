/* A guest holds its programs to the session's memory and processes. The host sees only the machine,
 * and holds that to what it needs. */

#include "sessions/sandbox/limits/internal.h"

#include <math.h>

enum {
    MONITOR_MB = 192,    /* for the monitor, its file servers and the relay */
    MONITOR_TASKS = 300, /* and their threads, with one for each of up to 255 processors */
    RESTING_US_PER_MS = 20,
    EMULATED_RESTING_US_PER_MS = 200,
};

struct limits limiter_on_host(const struct limiter *limiter, const struct limits *limits)
{
    struct limits held = *limits;

    if (limiter->has_guest) {
        held.memory_mb =
            guest_machine_bytes(limits->memory_mb * (int64_t)MIB) / (int64_t)MIB + MONITOR_MB;
        held.pids = MONITOR_TASKS;
    }
    return held;
}

int64_t limiter_resting_us_per_ms(const struct limiter *limiter)
{
    if (!limiter->has_guest)
        return 0;
    return limiter->is_emulated ? EMULATED_RESTING_US_PER_MS : RESTING_US_PER_MS;
}

bool limiter_guest_can_follow(const struct limiter *limiter, const struct limits *before,
                              const struct limits *after, struct error *err)
{
    const char *fixed = after->memory_mb != before->memory_mb    ? "memory_mb"
                        : ceil(after->cpus) > ceil(before->cpus) ? "cpus"
                                                                 : NULL;

    return !limiter->has_guest || !fixed ||
           error_set(err, ERROR_CONFLICT,
                     "\"%s\" sets the size of a virtual machine; stop the session first", fixed);
}
