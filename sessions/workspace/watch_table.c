#include "sessions/workspace/watch_table.h"

#include <search.h>
#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "sessions/workspace/beneath.h"

static int compare(const void *a, const void *b)
{
    return ((const struct watched_directory *)a)->watch_id -
           ((const struct watched_directory *)b)->watch_id;
}

static struct watched_directory *find(struct watch_table *table, int watch_id)
{
    struct watched_directory key = {.watch_id = watch_id};
    struct watched_directory **found = tfind(&key, &table->directories, compare);

    return found ? *found : NULL;
}

bool watch_table_open(struct watch_table *table, uint32_t more_events, struct error *err)
{
    *table = (struct watch_table){.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
                                  .mask = IN_CREATE | IN_MODIFY | IN_MOVE | IN_DELETE |
                                          IN_EXCL_UNLINK | more_events};
    return table->fd >= 0 ||
           error_errno(err, "create an inotify instance (see fs.inotify.max_user_instances)");
}

void watch_table_close(struct watch_table *table)
{
    fd_close(&table->fd);
}

bool watched_tree_add(struct watched_tree *tree, int fd, const char *path, bool *is_known,
                      struct error *err)
{
    struct watch_table *table = tree->table;
    int watch_id = inotify_add_watch(table->fd, beneath_name_of(fd).text, table->mask);

    if (watch_id < 0)
        return error_errno(err, "watch a directory (see fs.inotify.max_user_watches)");

    struct watched_directory *directory = find(table, watch_id);
    if (directory && directory->tree != tree)
        return error_set(err, ERROR_CONFLICT, "the directory is watched as part of another tree");
    if (is_known)
        *is_known = directory && strcmp(directory->path, path) == 0;
    if (!directory && tree->count == WATCH_MAX_DIRECTORIES) {
        inotify_rm_watch(table->fd, watch_id);
        return error_set(err, ERROR_TOO_LARGE, "one watch covers at most %d directories",
                         WATCH_MAX_DIRECTORIES);
    }
    if (!directory) {
        directory = alloc_zeroed(sizeof(*directory));
        *directory = (struct watched_directory){.tree = tree, .watch_id = watch_id};
        alloc_check(tsearch(directory, &table->directories, compare));
        LIST_INSERT_HEAD(&tree->directories, directory, link);
        tree->count++;
    }
    alloc_replace(&directory->path, path);
    return true;
}

void watched_directory_remove(struct watched_directory *directory)
{
    struct watch_table *table = directory->tree->table;

    inotify_rm_watch(table->fd, directory->watch_id);
    tdelete(directory, &table->directories, compare);
    LIST_REMOVE(directory, link);
    directory->tree->count--;
    free(directory->path);
    free(directory);
}

void watched_tree_remove(struct watched_tree *tree, const char *path)
{
    size_t len = strlen(path);

    for (struct watched_directory *each = LIST_FIRST(&tree->directories), *next; each;
         each = next) {
        next = LIST_NEXT(each, link);
        if (len == 0 || (strncmp(each->path, path, len) == 0 &&
                         (each->path[len] == '\0' || each->path[len] == '/')))
            watched_directory_remove(each);
    }
}

ssize_t watch_table_read(struct watch_table *table,
                         bool (*on_event)(const struct watch_event *event, void *context),
                         void *context)
{
    char batch[16 * KIB] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t len = read(table->fd, batch, sizeof(batch));
    ssize_t count = 0;

    for (ssize_t at = 0; at < len; count++) {
        const struct inotify_event *raw = (const void *)(batch + at);
        struct watched_directory *directory = find(table, raw->wd);
        AUTO_FREE char *path =
            directory && raw->len > 0 ? beneath_join(directory->path, raw->name) : NULL;

        at += (ssize_t)(sizeof(*raw) + raw->len);
        if (directory && (raw->mask & IN_IGNORED))
            watched_directory_remove(directory);
        else if ((path || (raw->mask & IN_Q_OVERFLOW)) &&
                 !on_event(&(struct watch_event){directory, raw, path}, context))
            return -1;
    }
    return count;
}
