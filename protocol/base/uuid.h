#pragma once

#include <stdbool.h>

struct uuid {
    char text[37];
};

/* A random version 4 UUID in lower case. */
struct uuid uuid_new(void);

bool uuid_is_valid(const char *text);
