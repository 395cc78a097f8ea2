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

bool clock_parse(const char *text, int64_t *wall_us)
{
    struct tm parts = {0};
    struct tm zone = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    int64_t fraction_us = 0;

    if (rest && *rest == '.') {
        for (int64_t unit = 100000; *++rest >= '0' && *rest <= '9'; unit /= 10)
            fraction_us += unit * (*rest - '0');
    }
    if (rest && *rest)
        rest = strptime(rest, "%z", &zone);
    if (!rest || *rest)
        return false;
    *wall_us = (timegm(&parts) - zone.tm_gmtoff) * 1000000 + fraction_us;
    return true;
}

struct timeval clock_timeval(int64_t duration_ms)
{
    return (struct timeval){.tv_sec = duration_ms / 1000, .tv_usec = duration_ms % 1000 * 1000};
}
