#include "sessions/workspace/changes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/journal.h"

/* Each directory has a watch, whose events go into a journal. Where events cannot tell the story,
 * the directory is visited: watched, and then read. Visits proceed in slices between other work,
 * and whoever has a question waits for those that are left. */

#define EVENTS (IN_CREATE | IN_MODIFY | IN_CLOSE_WRITE | IN_MOVE | IN_DELETE | IN_EXCL_UNLINK)

enum {
    MAX_PATH_BYTES = 1024,
    MAX_VISITS = 8192,            /* for one workspace */
    MAX_EVENTS_PER_SECOND = 4096, /* for one directory */
    MAX_READS_PER_DRAIN = 256,    /* enough for a full queue of the usual length */
    SLICE_US = 250,
    CATCH_UP_US = 2000, /* for a question that does not wait */
    REST_MS = 5,
    BUSY_REST_MS = 1,
};

static const char *const caches[] = {
    "__pycache__", ".cache", ".git",          ".ipynb_checkpoints", ".ipython",     ".local",
    ".mypy_cache", ".npm",   ".pytest_cache", ".ruff_cache",        "node_modules", ".venv",
};

enum purpose {
    VISIT_SURVEY,  /* find what changed since the visit's time, here and below */
    VISIT_ARRIVAL, /* the directory appeared at that time, so all that is in it counts */
    VISIT_RETURN,  /* this directory alone has not been watched since that time */
    VISIT_CHECK,   /* an arrival, unless the directory is already watched under this path */
};

struct visit {
    STAILQ_ENTRY(visit) link;
    char *path;
    enum purpose purpose;
    int64_t time_us;
    DIR *listing; /* once begun */
};

struct directory {
    LIST_ENTRY(directory) link;
    struct changes *changes;
    int watch_id;
    char *path;
    int64_t second;
    size_t event_count; /* in that second */
};

struct changes {
    TAILQ_ENTRY(changes) link;
    struct change_hub *hub;
    size_t references;
    int root_fd;
    struct stat identity;
    struct journal journal;

    LIST_HEAD(, directory) directories;
    size_t directory_count;
    STAILQ_HEAD(, visit) visits;
    size_t visit_count;
    bool is_busy;           /* its visits should not wait for a question */
    int64_t blind_since_us; /* changes may have gone unseen since then; 0 if none did */
    int64_t missed_us;      /* when something last went unseen that no visit would find */
    int64_t begun_us;
    int64_t asked_us; /* while the `done` of a wait runs, when that wait began; otherwise 0 */
};

struct changes_wait {
    struct changes *changes;
    struct timer *timer;
    int64_t asked_us;
    int64_t deadline_ms;
    void (*done)(void *context);
    void *context;
};

struct change_hub {
    struct event_base *loop;
    int inotify;
    struct watch *watch;
    struct timer *rest;
    TAILQ_HEAD(, changes) followed;
    void *directories; /* by watch id */
    int64_t latest_us;
    int64_t drained_us;
};

/* The time, made to rise with each call. */
static int64_t stamp(struct change_hub *hub)
{
    int64_t now_us = clock_wall_us();

    return hub->latest_us = MAX(hub->latest_us + 1, now_us);
}

static bool is_cache(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(caches); i++) {
        if (strcmp(name, caches[i]) == 0)
            return true;
    }
    return false;
}

static void go_blind(struct changes *changes, int64_t since_us)
{
    if (changes->blind_since_us == 0 || since_us < changes->blind_since_us)
        changes->blind_since_us = since_us;
}

static void miss(struct changes *changes)
{
    changes->missed_us = stamp(changes->hub);
}

/* For a directory that can be neither read nor watched. Each survey tries it again. */
static void miss_directory(struct changes *changes)
{
    miss(changes);
    go_blind(changes, changes->missed_us);
}

static int compare_directories(const void *a, const void *b)
{
    return ((const struct directory *)a)->watch_id - ((const struct directory *)b)->watch_id;
}

static struct directory *find_directory(struct change_hub *hub, int watch_id)
{
    struct directory key = {.watch_id = watch_id};
    struct directory **found = tfind(&key, &hub->directories, compare_directories);

    return found ? *found : NULL;
}

static void unwatch(struct directory *directory)
{
    struct change_hub *hub = directory->changes->hub;

    inotify_rm_watch(hub->inotify, directory->watch_id);
    tdelete(directory, &hub->directories, compare_directories);
    LIST_REMOVE(directory, link);
    directory->changes->directory_count--;
    free(directory->path);
    free(directory);
}

/* A directory that is new has no path yet. NULL if no watch is to be had. */
static struct directory *watch_directory(struct changes *changes, int fd)
{
    struct change_hub *hub = changes->hub;
    int watch_id = inotify_add_watch(hub->inotify, beneath_name_of(fd).text, EVENTS);
    struct directory *directory = find_directory(hub, watch_id);

    if (watch_id < 0 || directory)
        return directory && directory->changes == changes ? directory : NULL;
    if (changes->directory_count == CHANGES_MAX_WATCHES) {
        inotify_rm_watch(hub->inotify, watch_id);
        return NULL;
    }
    directory = alloc_zeroed(sizeof(*directory));
    *directory = (struct directory){.changes = changes, .watch_id = watch_id};
    alloc_check(tsearch(directory, &hub->directories, compare_directories));
    LIST_INSERT_HEAD(&changes->directories, directory, link);
    changes->directory_count++;
    return directory;
}

static void plan_visit(struct changes *changes, const char *path, enum purpose purpose,
                       int64_t time_us)
{
    if (changes->visit_count == MAX_VISITS) {
        go_blind(changes, time_us);
        return;
    }

    struct visit *visit = alloc_zeroed(sizeof(*visit));

    *visit = (struct visit){.path = alloc_string(path), .purpose = purpose, .time_us = time_us};
    STAILQ_INSERT_TAIL(&changes->visits, visit, link);
    changes->visit_count++;
}

static void plan_directory(struct changes *changes, const char *path, enum purpose purpose,
                           int64_t time_us)
{
    const char *slash = strrchr(path, '/');

    if (is_cache(slash ? slash + 1 : path))
        return;
    if (strlen(path) > MAX_PATH_BYTES)
        miss_directory(changes);
    else
        plan_visit(changes, path, purpose, time_us);
}

static void note_file(struct changes *changes, const char *path, int64_t now_us, int64_t written_us)
{
    if (strlen(path) > MAX_PATH_BYTES)
        miss(changes);
    else
        journal_note(&changes->journal, path, now_us, written_us);
}

static void end_visit(struct changes *changes)
{
    AUTO_FREE struct visit *visit = STAILQ_FIRST(&changes->visits);

    STAILQ_REMOVE_HEAD(&changes->visits, link);
    changes->visit_count--;
    if (visit->listing)
        closedir(visit->listing);
    free(visit->path);
}

/* Files that are moved with their directory keep their times, by which a survey goes. */
static bool may_have_moved(int fd, int64_t since_us)
{
    struct statx birth;
    struct stat status;

    if (fstatat(fd, "..", &status, 0) < 0 || !journal_is_newer(&status, since_us) ||
        fstat(fd, &status) < 0 || !journal_is_newer(&status, since_us))
        return false;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &birth) < 0 || !(birth.stx_mask & STATX_BTIME))
        return true;
    status.st_ctim = (struct timespec){birth.stx_btime.tv_sec, birth.stx_btime.tv_nsec};
    return !journal_is_newer(&status, since_us);
}

/* Returns whether there is anything to read. Watching comes first, so that nothing falls between
 * the two. */
static bool begin_visit(struct changes *changes, struct visit *visit)
{
    AUTO_CLOSE int fd = beneath_open(changes->root_fd, visit->path, O_RDONLY | O_DIRECTORY);

    if (fd < 0 && !beneath_was_absent(errno))
        miss_directory(changes);
    if (fd < 0)
        return false;

    struct directory *directory = watch_directory(changes, fd);
    bool is_known = directory && directory->path && strcmp(directory->path, visit->path) == 0;

    if (!directory)
        go_blind(changes, stamp(changes->hub));
    else if (!is_known)
        alloc_replace(&directory->path, visit->path);
    if (visit->purpose == VISIT_CHECK) {
        if (is_known)
            return false;
        visit->purpose = directory ? VISIT_ARRIVAL : VISIT_SURVEY;
    }
    if (visit->purpose == VISIT_SURVEY && !is_known && visit->path[0] &&
        visit->time_us != changes->begun_us && may_have_moved(fd, visit->time_us))
        miss(changes);
    visit->listing = fdopendir(fd);
    if (visit->listing)
        fd_take(&fd);
    else
        miss_directory(changes);
    return visit->listing != NULL;
}

static void examine(struct changes *changes, const struct visit *visit, const char *name)
{
    struct stat status;

    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return;
    if (fstatat(dirfd(visit->listing), name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno != ENOENT)
            miss_directory(changes);
        return;
    }

    AUTO_FREE char *path = beneath_join(visit->path, name);

    if (S_ISDIR(status.st_mode))
        plan_directory(changes, path, visit->purpose == VISIT_RETURN ? VISIT_CHECK : visit->purpose,
                       visit->time_us);
    else if (visit->purpose == VISIT_ARRIVAL)
        note_file(changes, path, stamp(changes->hub), visit->time_us);
    else if (journal_is_newer(&status, visit->time_us))
        note_file(changes, path, stamp(changes->hub), 0);
}

static void pay_visits(struct changes *changes, int64_t deadline_us)
{
    while (changes->visit_count > 0 && clock_wall_us() < deadline_us) {
        struct visit *visit = STAILQ_FIRST(&changes->visits);
        const struct dirent *entry = NULL;

        if ((visit->listing || begin_visit(changes, visit)) && (entry = readdir(visit->listing)))
            examine(changes, visit, entry->d_name);
        else
            end_visit(changes);
    }
    changes->is_busy = changes->visit_count > 0;
}

/* A flood would cost the gateway as much as it costs its source, and would overflow the queue that
 * all workspaces share. So the directory goes unwatched until someone asks. */
static void count_event(struct directory *directory, int64_t now_us)
{
    if (directory->second != now_us / 1000000) {
        directory->second = now_us / 1000000;
        directory->event_count = 0;
    }
    if (++directory->event_count < MAX_EVENTS_PER_SECOND)
        return;
    plan_visit(directory->changes, directory->path, VISIT_RETURN,
               directory->changes->hub->drained_us);
    unwatch(directory);
}

static void note_event(struct directory *directory, const struct inotify_event *event,
                       int64_t now_us)
{
    struct changes *changes = directory->changes;

    if (event->len == 0)
        return;

    AUTO_FREE char *path = beneath_join(directory->path, event->name);

    if (event->mask & (IN_DELETE | IN_MOVED_FROM)) {
        journal_forget(&changes->journal, path);
    } else if (event->mask & IN_ISDIR) {
        plan_directory(changes, path, VISIT_ARRIVAL, now_us);
        changes->is_busy = changes->visit_count > 0;
    } else {
        /* Closing is the only sign of a write through a mapping, but it proves none. */
        note_file(changes, path, now_us, event->mask & IN_CLOSE_WRITE ? 0 : now_us);
    }
}

static void handle_event(struct change_hub *hub, const struct inotify_event *event)
{
    struct directory *directory = find_directory(hub, event->wd);
    struct changes *changes;

    if (event->mask & IN_Q_OVERFLOW) {
        TAILQ_FOREACH (changes, &hub->followed, link)
            go_blind(changes, hub->drained_us);
    } else if (directory && (event->mask & IN_IGNORED)) {
        unwatch(directory);
    } else if (directory) {
        int64_t now_us = stamp(hub);

        note_event(directory, event, now_us);
        count_event(directory, now_us);
    }
}

static void drain(struct change_hub *hub)
{
    char events[16 * KIB] __attribute__((aligned(__alignof__(struct inotify_event))));

    for (int i = 0; i < MAX_READS_PER_DRAIN; i++) {
        int64_t now_us = stamp(hub);
        ssize_t len = read(hub->inotify, events, sizeof(events));

        if (len <= 0) {
            hub->drained_us = now_us;
            return;
        }
        for (size_t at = 0; at < (size_t)len;) {
            const struct inotify_event *event = (const void *)(events + at);

            handle_event(hub, event);
            at += sizeof(*event) + event->len;
        }
    }
}

/* While events wait, the kernel merges those that repeat. */
static void rest(struct change_hub *hub)
{
    if (timer_is_running(hub->rest))
        return;
    watch_pause(hub->watch);
    timer_start(hub->rest, REST_MS);
}

static void on_events(void *context)
{
    drain(context);
    rest(context);
}

/* Busy workspaces take turns. */
static void on_rested(void *context)
{
    struct change_hub *hub = context;
    struct changes *changes = TAILQ_FIRST(&hub->followed);

    while (changes && !changes->is_busy)
        changes = TAILQ_NEXT(changes, link);
    if (!changes) {
        watch_resume(hub->watch);
        return;
    }
    TAILQ_REMOVE(&hub->followed, changes, link);
    TAILQ_INSERT_TAIL(&hub->followed, changes, link);
    pay_visits(changes, clock_wall_us() + SLICE_US);
    drain(hub);
    timer_start(hub->rest, BUSY_REST_MS);
}

static bool was_blind(const struct changes *changes, int64_t time_us)
{
    return changes->blind_since_us != 0 && changes->blind_since_us <= time_us;
}

/* Whether all that happened before that time has been looked for. */
static bool is_caught_up(const struct changes *changes, int64_t time_us)
{
    return changes->visit_count == 0 && !was_blind(changes, time_us);
}

/* A survey waits for earlier visits, or surveys would pile up where each takes several calls. */
static void catch_up(struct changes *changes, int64_t asked_us, int64_t budget_us)
{
    int64_t deadline_us = clock_wall_us() + budget_us;

    pay_visits(changes, deadline_us);
    if (was_blind(changes, asked_us) && !changes->is_busy) {
        plan_visit(changes, "", VISIT_SURVEY, changes->blind_since_us);
        changes->blind_since_us = 0;
        pay_visits(changes, deadline_us);
    }
    if (changes->is_busy)
        rest(changes->hub);
}

struct change_hub *change_hub_new(struct event_base *loop, struct error *err)
{
    int inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (inotify < 0) {
        error_errno(err, "create an inotify instance (see fs.inotify.max_user_instances)");
        return NULL;
    }

    struct change_hub *hub = alloc_zeroed(sizeof(*hub));

    hub->loop = loop;
    hub->inotify = inotify;
    hub->watch = watch_readable(loop, inotify, on_events, hub);
    hub->rest = timer_new(loop, on_rested, hub);
    hub->drained_us = stamp(hub);
    TAILQ_INIT(&hub->followed);
    return hub;
}

void change_hub_free(struct change_hub *hub)
{
    if (!hub)
        return;
    watch_free(hub->watch);
    timer_free(hub->rest);
    close(hub->inotify);
    free(hub);
}

struct changes *changes_new(struct change_hub *hub, int workspace_fd)
{
    struct stat identity = {0};
    struct changes *changes;

    fstat(workspace_fd, &identity);
    TAILQ_FOREACH (changes, &hub->followed, link) {
        if (changes->identity.st_dev == identity.st_dev &&
            changes->identity.st_ino == identity.st_ino) {
            changes->references++;
            return changes;
        }
    }
    changes = alloc_zeroed(sizeof(*changes));
    *changes = (struct changes){.hub = hub, .references = 1, .identity = identity, .is_busy = true};
    changes->root_fd = beneath_open(workspace_fd, "", O_PATH | O_DIRECTORY);
    journal_init(&changes->journal);
    STAILQ_INIT(&changes->visits);
    TAILQ_INSERT_TAIL(&hub->followed, changes, link);
    changes->begun_us = stamp(hub);
    plan_visit(changes, "", VISIT_SURVEY, changes->begun_us);
    rest(hub);
    return changes;
}

void changes_free(struct changes *changes)
{
    if (!changes || --changes->references > 0)
        return;
    while (changes->visit_count > 0)
        end_visit(changes);
    while (changes->directory_count > 0)
        unwatch(LIST_FIRST(&changes->directories));
    journal_clear(&changes->journal);
    TAILQ_REMOVE(&changes->hub->followed, changes, link);
    fd_close(&changes->root_fd);
    free(changes);
}

uint64_t changes_mark(struct changes *changes)
{
    drain(changes->hub);
    if (changes->is_busy)
        catch_up(changes, 0, SLICE_US);
    return (uint64_t)stamp(changes->hub);
}

bool changes_since(struct changes *changes, uint64_t mark, struct string_list *paths)
{
    int64_t asked_us = changes->asked_us;

    if (asked_us == 0) {
        drain(changes->hub);
        asked_us = stamp(changes->hub);
        catch_up(changes, asked_us, CATCH_UP_US);
    }
    return journal_since(&changes->journal, changes->root_fd, (int64_t)mark, CHANGES_MAX_PATHS,
                         paths) &&
           is_caught_up(changes, asked_us) && changes->missed_us <= (int64_t)mark;
}

static void on_slice(void *context)
{
    struct changes_wait *wait = context;
    struct changes *changes = wait->changes;

    catch_up(changes, wait->asked_us, SLICE_US);
    if (!is_caught_up(changes, wait->asked_us) && clock_now_ms() < wait->deadline_ms) {
        timer_start(wait->timer, 0);
        return;
    }
    changes->asked_us = wait->asked_us;
    wait->done(wait->context);
    changes->asked_us = 0;
    changes_wait_cancel(wait);
}

struct changes_wait *changes_await(struct changes *changes, void (*done)(void *context),
                                   void *context)
{
    drain(changes->hub);

    int64_t asked_us = stamp(changes->hub);
    if (is_caught_up(changes, asked_us))
        return NULL;

    struct changes_wait *wait = alloc_zeroed(sizeof(*wait));
    *wait = (struct changes_wait){.changes = changes,
                                  .timer = timer_new(changes->hub->loop, on_slice, wait),
                                  .asked_us = asked_us,
                                  .deadline_ms = clock_now_ms() + CHANGES_PATIENCE_MS,
                                  .done = done,
                                  .context = context};
    changes->references++;
    timer_start(wait->timer, 0);
    return wait;
}

void changes_wait_cancel(struct changes_wait *wait)
{
    if (!wait)
        return;
    timer_free(wait->timer);
    changes_free(wait->changes);
    free(wait);
}
