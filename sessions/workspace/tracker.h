#pragma once

#include <jansson.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Learns from inotify which files of a tree have changed since it was last asked. Unlike changes.h,
 * it either knows them all or says that it does not. Events wait in Linux's queue until it is
 * asked, so it costs nothing meanwhile. It cannot see a write through a mapping. These block. */
struct tracker;

/* What a gateway's trackers may still take, since a user has few of either. */
struct tracker_budget {
    atomic_int instances;
    atomic_int watches;
};

void tracker_budget_init(struct tracker_budget *budget);

/* NULL if there is none to be had. The others accept NULL. */
struct tracker *tracker_new(struct tracker_budget *budget);
void tracker_free(struct tracker *tracker);

/* Forgets what has happened. Every directory must then be watched anew, before it is read. Its
 * path is "" or has a slash before each name. */
void tracker_begin(struct tracker *tracker);
void tracker_watch(struct tracker *tracker, int fd, const char *path);

/* It knows nothing more until the next tracker_begin. */
void tracker_lose(struct tracker *tracker);

/* A new object whose keys are the paths that changed, none of them a directory's. The value is true
 * if a file came and was moved on, so that there may be nothing there before or after. NULL if
 * something else may have changed too. */
json_t *tracker_take(struct tracker *tracker);
