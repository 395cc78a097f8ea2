#pragma once

#include "sessions/workspace/workspace.h"

/* Reports each thing that happens in one directory of a workspace, or beneath it. Events wait in
 * Linux's queue until they are read; if that overflows, the directory watch fails and says so. */
struct dir_watch;

enum {
    DIR_WATCH_MAX_OPEN = 128, /* in a gateway, half for one owner; each takes an inotify instance */
};

enum sighting_kind {
    SIGHTING_CREATE, /* or moved here */
    SIGHTING_WRITE,
    SIGHTING_REMOVE,
    SIGHTING_RENAME, /* moved away */
    SIGHTING_CHMOD,  /* or another change to its attributes */
};

struct sighting {
    enum sighting_kind kind;
    char *name; /* relative to the directory; need not be UTF-8 */

    /* With its details, as it was when the event was read. It has no `path` if it was not wanted
     * or has gone, or if one read has thousands. */
    struct file_entry entry;
};

/* Each may call dir_watch_read or dir_watch_close. */
struct dir_watch_handlers {
    void (*on_open)(void *context);

    /* The sightings last for the call. */
    void (*on_read)(void *context, const struct sighting *sightings, size_t count);

    /* The directory watch must still be closed. */
    void (*on_failed)(void *context, const struct error *err);
};

struct dir_watch *dir_watch_open(const struct workspace *workspace, const char *path,
                                 bool is_recursive, const struct dir_watch_handlers *handlers,
                                 void *context, struct error *err);

/* Has sightings come with their entries. Before the first read. */
void dir_watch_want_entries(struct dir_watch *dir_watch);

/* Asks for what has happened since the last read, which may be nothing. With `waits`, it first
 * waits for a sign that something has. Only one read may be under way, and none before on_open. */
void dir_watch_read(struct dir_watch *dir_watch, bool waits);

/* No handler runs again. Accepts NULL. */
void dir_watch_close(struct dir_watch *dir_watch);
