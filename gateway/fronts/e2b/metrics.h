#pragma once

#include "sessions/session/public.h"

/* What a sandbox has used lately. Starts as {0}. */
struct metrics {
    struct sample *samples; /* oldest first */
    size_t count;
    int64_t measured_us; /* when `cpu_s` was read */
    double cpu_s;
};

enum {
    METRICS_PERIOD_MS = 5000,
    METRICS_MAX_SAMPLES = 120,
};

/* For a session that is new, or that runs again. */
void metrics_begin(struct metrics *metrics, const struct session *session);
void metrics_sample(struct metrics *metrics, const struct session *session);
void metrics_clear(struct metrics *metrics);

/* A new array of the samples between two times, in seconds since the epoch. The last is of this
 * moment, unless `session` is NULL. */
json_t *metrics_to_json(const struct metrics *metrics, const struct session *session,
                        int64_t start_s, int64_t end_s);
