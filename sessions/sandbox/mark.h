#pragma once

#include <jansson.h>
#include <stdint.h>

#include "protocol/base/uuid.h"

/* Names a process in a way that a later gateway can use, and that never comes to mean another
 * process within one boot. {0} names none. */
struct mark {
    int64_t pid;
    int64_t started; /* in clock ticks since the boot */
};

/* Accepts -1. Gives {0} if the process has ended, or if /proc hides it. */
struct mark mark_of(int pidfd);

/* A pidfd, or -1 with ESRCH in errno if the process has gone. */
int mark_open(struct mark mark);

/* NULL stands for {0}. */
json_t *mark_to_json(struct mark mark);
struct mark mark_from_json(const json_t *json);

/* It differs from one boot to the next, and is empty if /proc hides it. */
struct uuid mark_boot(void);
