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
    CHANGES_PATIENCE_MS = 250,
};

struct change_hub *change_hub_new(struct event_base *loop, struct error *err);
void change_hub_free(struct change_hub *hub);

/* `workspace_fd` stays the caller's, who may close it. Several callers may follow one directory,
 * and each sees what any of them wrote. One that cannot be read reports nothing. */
struct changes *changes_new(struct change_hub *hub, int workspace_fd);
void changes_free(struct changes *changes);

/* Says, before any question, that the directory is an overlay with that upper folder. */
void changes_use_upper(struct changes *changes, const char *upper);

struct changes_mark {
    int64_t at_us;
    int64_t files_us; /* no file that is written later gets an earlier time */
};

struct changes_mark changes_mark(struct changes *changes);

/* Fills an empty list with the regular files that were created, written or moved in since `mark`
 * and still exist: sorted, spelt as in home.h, with '?' for bytes that are not UTF-8, and at most
 * the latest CHANGES_MAX_PATHS. Returns false if there may be more than it lists.
 *
 * Directories that are new, flooded with events or beyond the watches to be had must be read. This
 * spends only a moment on that: to give it longer, call it from the `done` of changes_await. */
bool changes_since(struct changes *changes, struct changes_mark mark, struct string_list *paths);

/* Reads such directories between the loop's other work, for up to CHANGES_PATIENCE_MS, and then
 * calls `done` from the loop, which ends the wait. Returns NULL if there is nothing to wait for. */
struct changes_wait *changes_await(struct changes *changes, void (*done)(void *context),
                                   void *context);

/* `done` will not run. Accepts NULL. */
void changes_wait_cancel(struct changes_wait *wait);
