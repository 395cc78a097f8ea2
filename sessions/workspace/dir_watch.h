#pragma once

#include "sessions/workspace/workspace.h"

/* Reports each thing that happens in one directory of a workspace, or beneath it. Events wait in
 * Linux's queue until they are read; if that overflows, the lookout fails and says so. */
struct lookout;

enum {
    LOOKOUT_MAX_OPEN = 128, /* in a gateway, half for one owner; each takes an inotify instance */
    LOOKOUT_MAX_DIRECTORIES = 4096, /* for one */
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
};

/* Each may call lookout_read or lookout_close. */
struct lookout_handlers {
    void (*on_open)(void *context);

    /* The sightings last for the call. */
    void (*on_read)(void *context, const struct sighting *sightings, size_t count);

    /* The lookout must still be closed. */
    void (*on_failed)(void *context, const struct error *err);
};

struct lookout *lookout_open(const struct workspace *workspace, const char *path, bool is_recursive,
                             const struct lookout_handlers *handlers, void *context,
                             struct error *err);

/* Asks for what has happened since the last read, which may be nothing. With `waits`, it first
 * waits for a sign that something has. Only one read may be under way, and none before on_open. */
void lookout_read(struct lookout *lookout, bool waits);

/* No handler runs again. Accepts NULL. */
void lookout_close(struct lookout *lookout);
