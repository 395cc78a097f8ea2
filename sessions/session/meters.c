#include "sessions/session/meters.h"

#include <string.h>

const double histogram_bounds_s[] = {0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 3600};

const char *const death_reasons[] = {"exit", "signal",   "timeout", "memory",  "disk",
                                     "pids", "protocol", "start",   "sandbox", "other"};

void histogram_add(struct histogram *histogram, double seconds)
{
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++)
        histogram->within[i] += seconds <= histogram_bounds_s[i];
    histogram->count++;
    histogram->sum_s += seconds;
}

void meters_count_death(struct meters *meters, const char *reason)
{
    size_t index = 0;

    while (index < DEATH_REASONS - 1 && strcmp(death_reasons[index], reason) != 0)
        index++;
    meters->deaths[index]++;
}

void meters_count_execution(struct meters *meters, enum execution_status status,
                            int64_t duration_us)
{
    meters->executions[status]++;
    if (duration_us > 0)
        histogram_add(&meters->execution_time, (double)duration_us / 1e6);
}
