#pragma once

#include "sessions/environment/cache.h"
#include "sessions/environment/environments.h"
#include "sessions/environment/provider.h"

/* The builds that are under way or wait for their turn. */
struct builds;
struct workers;

/* `plan` and `workers` must outlive them. `on_end` follows the waits of each build. */
struct builds *builds_new(const struct environments_plan *plan, struct workers *workers,
                          void (*on_end)(void *context), void *context);

/* Gives them all up. Then free the workers, and then the builds. */
void builds_close(struct builds *builds);
void builds_free(struct builds *builds);

struct build_order {
    const struct provider *provider;
    struct profile *profile;
    json_t *recipe;
    const char *scope; /* see cache_id_of */
    const char *owner; /* whose turn it takes */
    struct cache_id request;
    struct cache_id fallback; /* the entry that serves on if it fails; may be empty */
};

/* Begins the build, unless that of the same request is under way. `wait` may be NULL. */
bool builds_join(struct builds *builds, const struct build_order *order, struct build_wait *wait,
                 struct error *err);

/* Whether a build stands on that profile. */
bool builds_use(const struct builds *builds, const struct profile *profile);
