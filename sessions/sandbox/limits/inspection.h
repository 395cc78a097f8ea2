#pragma once

#include "sessions/sandbox/limits/limiter.h"

/* What protects a session's running jail, as Linux reports it of the jail's init. Nothing is taken
 * on trust from the plan. */

enum {
    INSPECTION_MAX_FINDINGS = 24
};

struct finding {
    const char *name;
    bool is_on;
    char detail[256];
};

struct inspection {
    struct finding isolation[INSPECTION_MAX_FINDINGS];
    size_t isolation_count;
    struct finding limits[RESOURCE_COUNT]; /* on if hard */
    const char *obstacles[RESOURCE_COUNT]; /* as in `struct enforcement` */
    bool host_has_cgroup_v1;
};

/* One that is under way, on a thread. */
struct inspecting;

/* `err` is NULL, unless there is no jail or we may not look into it. */
typedef void inspection_done(const struct inspection *inspection, const struct error *err,
                             void *context);

/* `done` runs from the loop, unless it is cancelled first. The second accepts NULL. */
struct inspecting *inspection_start(struct limiter *limiter, inspection_done *done, void *context);
void inspection_cancel(struct inspecting *inspecting);
