#pragma once

#include "sessions/policy/owner.h"
#include "sessions/sandbox/lineage.h"
#include "sessions/session/session.h"

/* Caps on sessions and on the sum of their memory limits, overall and for each owner. */
struct admission {
    int64_t max_sessions;
    int64_t max_memory_mb; /* 0 for no cap */
};

/* Whether one more session of `memory_mb` fits beside `first` and those after it. The owner's caps
 * fail with ERROR_OVER_QUOTA, and the overall ones with ERROR_UNAVAILABLE. */
bool admission_check(const struct admission *overall, const struct session *first,
                     const struct lineages *lineages, const struct owner *owner, int64_t memory_mb,
                     struct error *err);
