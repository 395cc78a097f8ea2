#pragma once

#include <stdint.h>

#include "sessions/executions/public.h"

/* Running totals since the gateway started, for those who watch it. Starts as {0}. */

enum {
    HISTOGRAM_BOUNDS = 11
};

/* Ascending. */
extern const double histogram_bounds_s[HISTOGRAM_BOUNDS];

struct histogram {
    uint64_t within[HISTOGRAM_BOUNDS]; /* how many were at or below each bound */
    uint64_t count;
    double sum_s;
};

void histogram_add(struct histogram *histogram, double seconds);

/* The reasons of struct death, and then "other". */
enum {
    DEATH_REASONS = 10
};
extern const char *const death_reasons[DEATH_REASONS];

struct meters {
    uint64_t sessions_started;
    uint64_t deaths[DEATH_REASONS];
    uint64_t executions[EXECUTION_DIED + 1]; /* by final status */
    struct histogram execution_time;
};

void meters_count_death(struct meters *meters, const char *reason);
void meters_count_execution(struct meters *meters, enum execution_status status,
                            int64_t duration_us);
