#include "protocol/base/clock.h"

#include <stdio.h>
#include <time.h>

static int64_t read_us(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_now_ms(void)
{
    return read_us(CLOCK_MONOTONIC) / 1000;
}

int64_t clock_wall_us(void)
{
    return read_us(CLOCK_REALTIME);
}

struct timestamp clock_format(int64_t wall_us)
{
    struct timestamp stamp;
    time_t seconds = (time_t)(wall_us / 1000000);
    struct tm utc;

    gmtime_r(&seconds, &utc);
    size_t len = strftime(stamp.text, sizeof(stamp.text), "%Y-%m-%dT%H:%M:%S", &utc);
    snprintf(stamp.text + len, sizeof(stamp.text) - len, ".%06dZ", (int)(wall_us % 1000000));
    return stamp;
}

struct timeval clock_timeval(int64_t duration_ms)
{
    return (struct timeval){.tv_sec = duration_ms / 1000, .tv_usec = duration_ms % 1000 * 1000};
}
