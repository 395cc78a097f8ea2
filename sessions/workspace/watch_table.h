#pragma once

#include <stdint.h>
#include <sys/inotify.h>
#include <sys/queue.h>
#include <sys/types.h>

#include "protocol/base/error.h"

/* An inotify instance, and the path of each directory that it watches. It uses no loop, so it may
 * be worked from any one thread at a time. changes.h and dir_watch.h are both built on it. */
struct watch_table {
    int fd;
    uint32_t mask;
    void *directories; /* by watch id */
};

enum {
    WATCH_MAX_DIRECTORIES = 4096, /* in one tree */
    WATCH_MAX_PATH_BYTES = 1024,
};

/* Directories whose paths start from one top. Set the first two members, and zero the rest. */
struct watched_tree {
    struct watch_table *table;
    void *owner;
    LIST_HEAD(, watched_directory) directories;
    size_t count;
};

struct watched_directory {
    LIST_ENTRY(watched_directory) link;
    struct watched_tree *tree;
    int watch_id;
    char *path;

    /* For the owner, to count its events by. */
    int64_t second;
    size_t event_count;
};

/* Watches for the events that name, rename or write an entry, and those in `more_events`. */
bool watch_table_open(struct watch_table *table, uint32_t more_events, struct error *err);

/* Its trees must be empty. Accepts one whose `fd` is -1. */
void watch_table_close(struct watch_table *table);

/* Watches the directory `fd` under that path. If `is_known` is not NULL, it is set to whether the
 * directory was so watched already. Fails for one that is in another of the table's trees. */
bool watched_tree_add(struct watched_tree *tree, int fd, const char *path, bool *is_known,
                      struct error *err);

/* Removes the directory at `path` and those beneath it, or all of them for "". */
void watched_tree_remove(struct watched_tree *tree, const char *path);
void watched_directory_remove(struct watched_directory *directory);

/* Something happened to an entry of a watched directory. */
struct watch_event {
    struct watched_directory *directory; /* NULL if Linux's queue overflowed, and lost events */
    const struct inotify_event *raw;
    const char *path; /* of the entry */
};

/* Reads one batch. `on_event` may add and remove directories. Returns how many events it read, or
 * -1 as soon as `on_event` returns false. */
ssize_t watch_table_read(struct watch_table *table,
                         bool (*on_event)(const struct watch_event *event, void *context),
                         void *context);
