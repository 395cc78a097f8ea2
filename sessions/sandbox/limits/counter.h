#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The small files of figures that Linux keeps in /proc and in cgroups. */
struct counters {
    char text[8192]; /* a longer file is cut */
};

/* Leaves the text empty on failure, and errno set. `directory` may be AT_FDCWD. */
bool counters_read(struct counters *counters, int directory, const char *path);

/* The number after `label`, which starts a line; 0 if there is none. "" gives the first number. */
int64_t counters_get(const struct counters *counters, const char *label);
