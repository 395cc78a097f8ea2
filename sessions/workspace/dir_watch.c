#include "sessions/workspace/dir_watch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/string_list.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"
#include "sessions/workspace/acting.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/details.h"
#include "sessions/workspace/job.h"
#include "sessions/workspace/place.h"
#include "sessions/workspace/watch_table.h"

/* The change hub shares one watch table, and sheds events to protect it. Here every event counts,
 * so each directory watch has a table of its own, and a flood harms only the one that watches it.
 */

enum {
    ENOUGH_SIGHTINGS = 4096, /* for one read */
    MAX_SIGHTINGS = 32768,   /* with those of the directories that it found new */
    REST_MS = 10,            /* before a read that waits */
};

struct dir_watch {
    struct job job;
    const struct dir_watch_handlers *handlers;
    void *context;
    struct watch *readable;
    struct timer *rest;
    bool wants_entries;

    /* The steps' own. */
    bool is_recursive;
    bool is_in_system;
    int top_fd;
    struct watch_table table;
    struct watched_tree tree;
    uint32_t last_cookie; /* of the latest move away */
    struct sighting *sightings;
    size_t count;
};

static void forget_sightings(struct dir_watch *dir_watch)
{
    while (dir_watch->count > 0) {
        struct sighting *sighting = &dir_watch->sightings[--dir_watch->count];

        free(sighting->name);
        file_entry_clear(&sighting->entry);
    }
    free(TAKE(dir_watch->sightings));
}

static void clear(struct job *job)
{
    struct dir_watch *dir_watch = (struct dir_watch *)job;

    forget_sightings(dir_watch);
    watched_tree_remove(&dir_watch->tree, "");
    watch_table_close(&dir_watch->table);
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
    dir_watch->sightings[dir_watch->count++] =
        (struct sighting){.kind = kind, .name = alloc_string(name)};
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
        if (S_ISDIR(status.st_mode) && strlen(name) < WATCH_MAX_PATH_BYTES &&
            found->count <= WATCH_MAX_DIRECTORIES)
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

        if (fd >= 0 && !watched_tree_add(&dir_watch->tree, fd, path, NULL, err))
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
    AUTO_PLACE(place);
    struct stat status;

    if (!place_find(&job->reach, job->path, PLACE_FOLLOW, &place, err))
        return false;

    AUTO_CLOSE int found = place_open_name(&place, O_PATH);
    if (found < 0 || fstat(found, &status) < 0)
        return place_explain(err, job->path);
    dir_watch->is_in_system = system_is(place.mount);
    if (!S_ISDIR(status.st_mode))
        return error_set(err, ERROR_INVALID, "\"%.512s\" is not a directory", job->path);
    dir_watch->top_fd = beneath_open(found, "", O_RDONLY | O_DIRECTORY);
    if (dir_watch->top_fd < 0)
        return place_explain(err, job->path);
    if (!watch_table_open(&dir_watch->table, IN_ATTRIB, err)) {
        err->kind = ERROR_UNAVAILABLE;
        return false;
    }
    return watch_tree(dir_watch, "", false, err);
}

/* Linux gives a file that has no name yet, such as an upload, one like #1234. In a mount, an upload
 * then has a name of ours for an instant. */
static bool is_about_a_draft(const struct inotify_event *event)
{
    if (event->len > 0 && bytes_starts_with(bytes_of(event->name), ".cellblock-"))
        return true;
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
        return !dir_watch->is_recursive || strlen(name) >= WATCH_MAX_PATH_BYTES ||
               watch_tree(dir_watch, name, event->mask & IN_CREATE, err);
    }

    /* That is how an upload arrives, and its sender thinks of it as a write. */
    return !is_from_outside || note(dir_watch, SIGHTING_WRITE, name, err);
}

/* For one read. */
struct reading {
    struct dir_watch *dir_watch;
    struct error *err;
};

static bool take_event(const struct watch_event *seen, void *context)
{
    const struct reading *reading = context;
    struct dir_watch *dir_watch = reading->dir_watch;
    struct error *err = reading->err;
    const struct inotify_event *event = seen->raw;
    const char *name = seen->path;

    if (!seen->directory)
        return fail_to_keep_up(err);
    if (is_about_a_draft(event))
        return true;
    if (event->mask & (IN_CREATE | IN_MOVED_TO))
        return take_arrival(dir_watch, event, name, err);
    if (event->mask & IN_MOVED_FROM) {
        dir_watch->last_cookie = event->cookie;
        if (event->mask & IN_ISDIR)
            watched_tree_remove(&dir_watch->tree, name);
        return note(dir_watch, SIGHTING_RENAME, name, err);
    }
    if (event->mask & IN_DELETE)
        return note(dir_watch, SIGHTING_REMOVE, name, err);
    return note(dir_watch, event->mask & IN_MODIFY ? SIGHTING_WRITE : SIGHTING_CHMOD, name, err);
}

static void describe(const struct job *job, struct sighting *sighting)
{
    AUTO_FREE char *path = beneath_join(job->path, sighting->name);
    struct file_entry *entry = &sighting->entry;
    AUTO_PLACE(place);

    if (sighting->kind == SIGHTING_REMOVE || sighting->kind == SIGHTING_RENAME ||
        !place_find(&job->reach, path, 0, &place, &(struct error){0}) ||
        fstatat(place.parent_fd, place.name, &entry->status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    entry->path = TAKE(path);
    entry->link_target = beneath_read_link(place.parent_fd, place.name);
    details_read(&job->reach, entry, 1);
}

static bool read_events(struct job *job, struct error *err)
{
    struct dir_watch *dir_watch = (struct dir_watch *)job;
    uid_t id = job->reach.system.host_id;
    ssize_t count = 1;

    /* A new directory is read with no more rights than the jail has. */
    if (dir_watch->is_in_system && !acting_begin(&(struct stat){.st_uid = id, .st_gid = id}))
        return error_errno(err, "take the jail's rights");
    forget_sightings(dir_watch);
    for (ssize_t taken = 0; count > 0 && taken < ENOUGH_SIGHTINGS; taken += count)
        count = watch_table_read(&dir_watch->table, take_event, &(struct reading){dir_watch, err});
    for (size_t i = 0; dir_watch->wants_entries && i < MIN(dir_watch->count, ENOUGH_SIGHTINGS); i++)
        describe(job, &dir_watch->sightings[i]);
    return count >= 0;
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
        watch_readable(dir_watch->job.host->loop, dir_watch->table.fd, on_readable, dir_watch);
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
    dir_watch->top_fd = dir_watch->table.fd = -1;
    dir_watch->tree.table = &dir_watch->table;
    job_run(&dir_watch->job, begin, on_begun);
    return dir_watch;
}

void dir_watch_want_entries(struct dir_watch *dir_watch)
{
    dir_watch->wants_entries = true;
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
