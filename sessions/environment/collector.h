#pragma once

#include "sessions/environment/cache.h"
#include "sessions/environment/environments.h"

/* Keeps the cache within its size, by removing the entries that were used longest ago. It spares
 * those that a stored session names, and the one that was used last. */
struct collector;
struct workers;

/* `plan` and `workers` must outlive it. `let_go` closes an entry, or says that it is needed. */
struct collector *collector_new(const struct environments_plan *plan, struct workers *workers,
                                bool (*let_go)(struct cache_id id, void *context), void *context);

/* Then free the workers, and then the collector. */
void collector_close(struct collector *collector);
void collector_free(struct collector *collector);

/* The cache may have grown, or have something in its trash. */
void collector_wake(struct collector *collector);
