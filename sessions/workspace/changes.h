#pragma once

#include <event2/event.h>
#include <stdint.h>

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* Tells which files in a workspace were written between two moments, at a cost that depends on
 * what changed and not on what is there. Caches such as __pycache__ are left out. */
struct changes;

/* Holds the one inotify instance, since a user may have few. Free it after every `changes`. */
struct change_hub;

enum {
    CHANGES_MAX_PATHS = 1000,
    CHANGES_MAX_WATCHES = 4096, /* directories of one workspace */
    CHANGES_CATCH_UP_MS = 100,
};

struct change_hub *change_hub_new(struct event_base *loop, struct error *err);
void change_hub_free(struct change_hub *hub);

/* `workspace_fd` stays the caller's, who may close it. Several callers may follow one directory,
 * and each sees what any of them wrote. One that cannot be read reports nothing. */
struct changes *changes_new(struct change_hub *hub, int workspace_fd);
void changes_free(struct changes *changes);

uint64_t changes_mark(struct changes *changes);

/* Fills an empty list with the regular files that were created, written or moved in since `mark`
 * and still exist: sorted, relative, with '?' for bytes that are not UTF-8, and at most the latest
 * CHANGES_MAX_PATHS.
 *
 * Directories that are new, flooded with events or beyond the watches to be had are read instead.
 * A call spends at most CHANGES_CATCH_UP_MS on that, and misses what it does not reach. */
void changes_since(struct changes *changes, uint64_t mark, struct string_list *paths);
