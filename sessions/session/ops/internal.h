#pragma once

#include <event2/event.h>

#include "sessions/session/ops.h"

/* For the files of this folder. */

/* The first member of each kind of pending operation, which is allocated whole. */
struct pending {
    void (*cancel)(struct pending *pending); /* lets go of what it waits for, but frees nothing */
    void (*done)(const struct outcome *outcome, void *context);
    void *context;
    struct timer *timer; /* optional, for the kind's own use; freed with it */
};

/* Allocates `size` zeroed bytes. `cancel` may be NULL. */
void *pending_new(size_t size, void (*cancel)(struct pending *pending));

void pending_set_timer(struct pending *pending, struct manager *manager,
                       void (*expired)(void *pending), int64_t delay_ms);

/* Frees it, and then calls `done`. The kind must have let go of what it waited for. */
void pending_finish(struct pending *pending, const struct outcome *outcome);
