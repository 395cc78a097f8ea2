#include "sessions/workspace/dir_watch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/string_list.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/job.h"
#include "sessions/workspace/place.h"

/* changes.c shares one inotify instance, and sheds events to protect it. Here every event counts,
 * so each directory watch has an instance of its own, and a flood harms only the one that watches
 * it. */

#define EVENTS (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_MOVE | IN_DELETE | IN_EXCL_UNLINK)

enum {
    MAX_PATH_BYTES = 1024,
    ENOUGH_SIGHTINGS = 4096, /* for one read */
    MAX_SIGHTINGS = 32768,   /* with those of the directories that it found new */
    REST_MS = 10,            /* before a read that waits */
};

struct directory {
    int watch_id;
    char *path;
};

struct dir_watch {
    struct job job;
    const struct dir_watch_handlers *handlers;
    void *context;
    struct watch *readable;
    struct timer *rest;

    /* The steps' own. */
    bool is_recursive;
    int top_fd;
    int inotify;
    struct directory *directories;
    size_t directory_count;
    uint32_t last_cookie; /* of the latest move away */
    struct sighting *sightings;
    size_t count;
};

static void forget_sightings(struct dir_watch *dir_watch)
{
    while (dir_watch->count > 0)
        free(dir_watch->sightings[--dir_watch->count].name);
    free(TAKE(dir_watch->sightings));
}

static void clear(struct job *job)
{
    struct dir_watch *dir_watch = (struct dir_watch *)job;

    forget_sightings(dir_watch);
    for (size_t i = 0; i < dir_watch->directory_count; i++)
        free(dir_watch->directories[i].path);
    free(dir_watch->directories);
    fd_close(&dir_watch->inotify);
    fd_close(&dir_watch->top_fd);
}

static bool fail_to_keep_up(struct error *err)
{
    return error_set(err, ERROR_TOO_LARGE, "files changed faster than their events were read");
}

static bool note(struct dir_watch *dir_watch, enum sighting_kind kind, const char *name,
                 struct error *err)
{
    if (dir_watch->count == MAX_SIGHTINGS)
        return fail_to_keep_up(err);
    dir_watch->sightings =
        alloc_resize(dir_watch->sightings, dir_watch->count + 1, sizeof(*dir_watch->sightings));
    dir_watch->sightings[dir_watch->count++] = (struct sighting){kind, alloc_string(name)};
    return true;
}

static struct directory *find_directory(const struct dir_watch *dir_watch, int watch_id)
{
    for (size_t i = 0; i < dir_watch->directory_count; i++) {
        if (dir_watch->directories[i].watch_id == watch_id)
            return &dir_watch->directories[i];
    }
    return NULL;
}

static void forget_directory(struct dir_watch *dir_watch, struct directory *directory)
{
    inotify_rm_watch(dir_watch->inotify, directory->watch_id);
    free(directory->path);
    *directory = dir_watch->directories[--dir_watch->directory_count];
}

static void forget_tree(struct dir_watch *dir_watch, const char *path)
{
    size_t len = strlen(path);

    for (size_t i = dir_watch->directory_count; i-- > 0;) {
        const char *other = dir_watch->directories[i].path;

        if (strncmp(other, path, len) == 0 && (other[len] == '\0' || other[len] == '/'))
            forget_directory(dir_watch, &dir_watch->directories[i]);
    }
}

static bool watch_directory(struct dir_watch *dir_watch, int fd, const char *path,
                            struct error *err)
{
    if (dir_watch->directory_count == DIR_WATCH_MAX_DIRECTORIES) {
        return error_set(err, ERROR_TOO_LARGE, "one watch covers at most %d directories",
                         DIR_WATCH_MAX_DIRECTORIES);
    }

    int watch_id = inotify_add_watch(dir_watch->inotify, beneath_name_of(fd).text, EVENTS);
    if (watch_id < 0)
        return error_errno(err, "watch a directory (see fs.inotify.max_user_watches)");

    struct directory *directory = find_directory(dir_watch, watch_id);
    if (!directory) {
        dir_watch->directories = alloc_resize(dir_watch->directories,
                                              dir_watch->directory_count + 1, sizeof(*directory));
        directory = &dir_watch->directories[dir_watch->directory_count++];
        *directory = (struct directory){.watch_id = watch_id};
    }
    alloc_replace(&directory->path, path);
    return true;
}

/* What a new directory already holds came too early for its watch, and is reported here. */
static bool read_directory(struct dir_watch *dir_watch, DIR *listing, const char *path, bool is_new,
                           struct string_list *found, struct error *err)
{
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;

        AUTO_FREE char *name = beneath_join(path, entry->d_name);
        struct stat status = {0};

        if (is_new || entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)
            fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW);
        if (S_ISDIR(status.st_mode) && strlen(name) < MAX_PATH_BYTES &&
            found->count <= DIR_WATCH_MAX_DIRECTORIES)
            string_list_add(found, name);
        if (is_new && !note(dir_watch, SIGHTING_CREATE, name, err))
            return false;
        if (is_new && S_ISREG(status.st_mode) && status.st_size > 0 &&
            !note(dir_watch, SIGHTING_WRITE, name, err))
            return false;
    }
    return true;
}

/* A directory that has gone by now, or is closed to us, is passed over. */
static bool watch_tree(struct dir_watch *dir_watch, const char *top, bool is_new, struct error *err)
{
    AUTO_STRINGS struct string_list found = {0};

    string_list_add(&found, top);
    for (size_t i = 0; i < found.count; i++) {
        const char *path = found.items[i];
        AUTO_CLOSE int fd = beneath_open(dir_watch->top_fd, path, O_RDONLY | O_DIRECTORY);

        if (fd >= 0 && !watch_directory(dir_watch, fd, path, err))
            return false;

        DIR *listing = fd >= 0 && dir_watch->is_recursive ? fdopendir(fd) : NULL;
        if (!listing)
            continue;
        fd_take(&fd);

        bool is_read = read_directory(dir_watch, listing, path, is_new, &found, err);
        closedir(listing);
        if (!is_read)
            return false;
    }
    return true;
}

static bool begin(struct job *job, struct error *err)
{
    struct dir_watch *dir_watch = (struct dir_watch *)job;
    struct stat status;
    AUTO_CLOSE int found = place_open(job->root_fd, job->path, &status, err);

    if (found < 0)
        return false;
    if (!S_ISDIR(status.st_mode))
        return error_set(err, ERROR_INVALID, "\"%.512s\" is not a directory", job->path);
    dir_watch->top_fd = beneath_open(found, "", O_RDONLY | O_DIRECTORY);
    if (dir_watch->top_fd < 0)
        return place_explain(err, job->path);
    dir_watch->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (dir_watch->inotify < 0) {
        error_errno(err, "create an inotify instance (see fs.inotify.max_user_instances)");
        err->kind = ERROR_UNAVAILABLE;
        return false;
    }
    return watch_tree(dir_watch, "", false, err);
}

/* Linux gives a file that has no name yet, such as an upload, one like #1234. */
static bool is_about_a_draft(const struct inotify_event *event)
{
    return (event->mask & (IN_ATTRIB | IN_MODIFY)) && event->name[0] == '#' &&
           event->name[1 + strspn(event->name + 1, "0123456789")] == '\0';
}

static bool take_arrival(struct dir_watch *dir_watch, const struct inotify_event *event,
                         const char *name, struct error *err)
{
    bool is_from_outside = (event->mask & IN_MOVED_TO) && event->cookie != dir_watch->last_cookie;

    if (!note(dir_watch, SIGHTING_CREATE, name, err))
        return false;
    if (event->mask & IN_ISDIR) {
        return !dir_watch->is_recursive || strlen(name) >= MAX_PATH_BYTES ||
               watch_tree(dir_watch, name, event->mask & IN_CREATE, err);
    }

    /* That is how an upload arrives, and its sender thinks of it as a write. */
    return !is_from_outside || note(dir_watch, SIGHTING_WRITE, name, err);
}

static bool take_event(struct dir_watch *dir_watch, const struct inotify_event *event,
                       struct error *err)
{
    struct directory *directory = find_directory(dir_watch, event->wd);

    if (event->mask & IN_Q_OVERFLOW)
        return fail_to_keep_up(err);
    if (directory && (event->mask & IN_IGNORED))
        forget_directory(dir_watch, directory);
    if (!directory || event->len == 0 || is_about_a_draft(event))
        return true;

    AUTO_FREE char *name = beneath_join(directory->path, event->name);

    if (event->mask & (IN_CREATE | IN_MOVED_TO))
        return take_arrival(dir_watch, event, name, err);
    if (event->mask & IN_MOVED_FROM) {
        dir_watch->last_cookie = event->cookie;
        if (event->mask & IN_ISDIR)
            forget_tree(dir_watch, name);
        return note(dir_watch, SIGHTING_RENAME, name, err);
    }
    if (event->mask & IN_DELETE)
        return note(dir_watch, SIGHTING_REMOVE, name, err);
    return note(dir_watch, event->mask & IN_MODIFY ? SIGHTING_WRITE : SIGHTING_CHMOD, name, err);
}

static bool read_events(struct job *job, struct error *err)
{
    struct dir_watch *dir_watch = (struct dir_watch *)job;
    char events[16 * KIB] __attribute__((aligned(__alignof__(struct inotify_event))));

    forget_sightings(dir_watch);
    for (size_t taken = 0; taken < ENOUGH_SIGHTINGS;) {
        ssize_t len = read(dir_watch->inotify, events, sizeof(events));

        if (len <= 0)
            break;
        for (size_t at = 0; at < (size_t)len; taken++) {
            const struct inotify_event *event = (const void *)(events + at);

            if (!take_event(dir_watch, event, err))
                return false;
            at += sizeof(*event) + event->len;
        }
    }
    return true;
}

static void on_read(struct job *job, const struct error *err)
{
    struct dir_watch *dir_watch = (struct dir_watch *)job;

    if (err)
        dir_watch->handlers->on_failed(dir_watch->context, err);
    else
        dir_watch->handlers->on_read(dir_watch->context, dir_watch->sightings, dir_watch->count);
}

static void on_readable(void *context)
{
    struct dir_watch *dir_watch = context;

    watch_free(TAKE(dir_watch->readable));
    dir_watch_read(dir_watch, false);
}

static void on_rested(void *context)
{
    struct dir_watch *dir_watch = context;

    dir_watch->readable =
        watch_readable(dir_watch->job.host->loop, dir_watch->inotify, on_readable, dir_watch);
}

void dir_watch_read(struct dir_watch *dir_watch, bool waits)
{
    if (waits)
        timer_start(dir_watch->rest, REST_MS);
    else
        job_run(&dir_watch->job, read_events, on_read);
}

static void on_begun(struct job *job, const struct error *err)
{
    struct dir_watch *dir_watch = (struct dir_watch *)job;

    if (err)
        dir_watch->handlers->on_failed(dir_watch->context, err);
    else
        dir_watch->handlers->on_open(dir_watch->context);
}

struct dir_watch *dir_watch_open(const struct workspace *workspace, const char *path,
                                 bool is_recursive, const struct dir_watch_handlers *handlers,
                                 void *context, struct error *err)
{
    if (!owner_slots_take(&workspace->host->dir_watches, workspace->owner)) {
        error_set(err, ERROR_UNAVAILABLE,
                  "this token's share of directories is already being watched");
        return NULL;
    }

    struct dir_watch *dir_watch = job_new(sizeof(*dir_watch), workspace, path, clear, err);
    if (!dir_watch) {
        owner_slots_give_back(&workspace->host->dir_watches, workspace->owner);
        return NULL;
    }
    dir_watch->handlers = handlers;
    dir_watch->context = context;
    dir_watch->rest = timer_new(workspace->host->loop, on_rested, dir_watch);
    dir_watch->is_recursive = is_recursive;
    dir_watch->top_fd = dir_watch->inotify = -1;
    job_run(&dir_watch->job, begin, on_begun);
    return dir_watch;
}

void dir_watch_close(struct dir_watch *dir_watch)
{
    if (!dir_watch)
        return;
    owner_slots_give_back(&dir_watch->job.host->dir_watches, dir_watch->job.owner);
    watch_free(dir_watch->readable);
    timer_free(dir_watch->rest);
    job_drop(&dir_watch->job);
}
