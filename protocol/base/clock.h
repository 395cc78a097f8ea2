#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/time.h>

/* Milliseconds on a clock that never jumps. */
int64_t clock_now_ms(void);

/* Microseconds since the Unix epoch. */
int64_t clock_wall_us(void);

struct timestamp {
    char text[40];
};

/* As 2026-01-02T03:04:05.678901Z, the one form that every Jupyter client parses. */
struct timestamp clock_format(int64_t wall_us);

/* Also takes any offset from UTC or none, and a fraction of any length. */
bool clock_parse(const char *text, int64_t *wall_us);

struct timeval clock_timeval(int64_t duration_ms);
