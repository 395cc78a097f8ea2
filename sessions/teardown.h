#pragma once

#include "sessions/record.h"

/* Follows each session that has ended until the last of its processes has gone, and then deletes it
 * if it was to be kept only for its files and has none. */
struct teardowns;
struct services;

/* `on_finish` runs once a session is gone or can be run again. `has_survivors` is true if some
 * process has outlasted SIGKILL by half a minute. */
struct teardowns *teardowns_new(struct services *services,
                                void (*on_finish)(const char *id, bool has_survivors,
                                                  void *context),
                                void *context, struct error *err);

/* Finishes those that are under way. */
void teardowns_free(struct teardowns *all);

enum teardown_fate {
    TEARDOWN_KEPT,
    TEARDOWN_KEPT_FOR_FILES,
    TEARDOWN_DELETED, /* already */
};

/* The pidfds are borrowed, and each may be -1. The caller kills the processes. */
struct teardown_plan {
    const struct record *record;
    enum teardown_fate fate;
    int shim;
    int proxy;
    int init;
    bool init_stays; /* for the session's forks, once it has emptied its jail */
};

void teardown_begin(struct teardowns *all, const struct teardown_plan *plan);

/* With NULL, whether any session's is. */
bool teardown_is_under_way(const struct teardowns *all, const char *id);
