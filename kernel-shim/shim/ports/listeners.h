#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    LISTENERS_MAX = 1024
};

/* Linux's tables of the TCP sockets in a network namespace. One that is missing is -1. */
struct listeners {
    int tables[2];
};

/* Opens those of the caller's namespace, which needs /proc. They stay current without it. */
struct listeners listeners_open(void);

/* The ports that a connection to 127.0.0.1 or ::1 would reach, in order and each once. Returns how
 * many. */
size_t listeners_read(const struct listeners *listeners, uint16_t ports[LISTENERS_MAX]);
