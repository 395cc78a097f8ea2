#pragma once

#include "sessions/sandbox/limits/limiter.h"

/* What protects a session's running jail, as Linux reports it of the jail's init. Nothing is taken
 * on trust from the plan. It blocks. */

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

/* Fills a zeroed inspection. Fails if there is no jail, or we may not look into it. */
bool inspection_make(struct inspection *inspection, const struct limiter *limiter,
                     struct error *err);
