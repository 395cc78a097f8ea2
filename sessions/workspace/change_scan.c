/* Reads the directories whose changes no event has told. */

#include "sessions/workspace/changes_state.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/xattr.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "sessions/workspace/beneath.h"

enum {
    MAX_VISITS = 8192, /* for one workspace */
    /* However late it is, as after losing the processor. What a survey has not reached when a
     * cell begins is judged by the files' clock, which cannot tell just before from just after. */
    MIN_STEPS = 128,
};

static const char *const caches[] = {
    "__pycache__", ".cache", ".git",          ".ipynb_checkpoints", ".ipython",     ".local",
    ".mypy_cache", ".npm",   ".pytest_cache", ".ruff_cache",        "node_modules", ".venv",
};

struct visit {
    STAILQ_ENTRY(visit) link;
    char *path;
    enum purpose purpose;
    int64_t time_us;
    DIR *listing; /* once begun */
};

static bool is_cache(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(caches); i++) {
        if (strcmp(name, caches[i]) == 0)
            return true;
    }
    return false;
}

void changes_note_gap(struct changes *changes, int64_t since_us)
{
    if (changes->gap_since_us == 0 || since_us < changes->gap_since_us)
        changes->gap_since_us = since_us;
}

static void miss(struct changes *changes)
{
    changes->missed_us = change_hub_stamp(changes->hub);
}

/* For a directory that can be neither read nor watched. Each survey tries it again. */
static void miss_directory(struct changes *changes)
{
    miss(changes);
    changes_note_gap(changes, changes->missed_us);
}

void change_scan_plan(struct changes *changes, const char *path, enum purpose purpose,
                      int64_t time_us)
{
    struct visit_queue *queue = purpose == VISIT_WATCH ? &changes->watchings : &changes->visits;

    if (queue->count == MAX_VISITS) {
        changes->lacks_watches |= changes->upper_fd >= 0;
        changes_note_gap(changes, time_us);
        return;
    }

    struct visit *visit = alloc_zeroed(sizeof(*visit));

    *visit = (struct visit){.path = alloc_string(path), .purpose = purpose, .time_us = time_us};
    STAILQ_INSERT_TAIL(&queue->items, visit, link);
    queue->count++;
}

void change_scan_plan_directory(struct changes *changes, const char *path, enum purpose purpose,
                                int64_t time_us)
{
    const char *slash = strrchr(path, '/');

    if (is_cache(slash ? slash + 1 : path))
        return;
    if (strlen(path) > WATCH_MAX_PATH_BYTES)
        miss_directory(changes);
    else
        change_scan_plan(changes, path, purpose, time_us);
}

void changes_note_file(struct changes *changes, const char *path, int64_t now_us,
                       int64_t written_us)
{
    if (strlen(path) > WATCH_MAX_PATH_BYTES)
        miss(changes);
    else
        journal_note(&changes->journal, path, now_us, written_us);
}

static void end_visit(struct visit_queue *queue)
{
    AUTO_FREE struct visit *visit = STAILQ_FIRST(&queue->items);

    STAILQ_REMOVE_HEAD(&queue->items, link);
    queue->count--;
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

/* The directory's part of the upper folder, or -1. What is beneath a directory that had no watch
 * may have none either. */
static int turn_to_upper(struct changes *changes, const struct visit *visit, bool needs_watches)
{
    int fd = beneath_open(changes->upper_fd, visit->path, O_RDONLY | O_DIRECTORY);
    struct stat status;

    if (fd < 0 && !beneath_was_absent(errno))
        miss_directory(changes);
    if (!needs_watches)
        return fd;
    changes_note_gap(changes, change_hub_stamp(changes->hub));
    change_scan_plan(changes, visit->path, VISIT_WATCH, visit->time_us);
    if (fd >= 0 && fgetxattr(fd, "trusted.overlay.redirect", NULL, 0) >= 0 &&
        fstat(fd, &status) == 0 && journal_is_newer(&status, visit->time_us))
        miss(changes); /* it may have been moved */
    return fd;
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

    struct error err;
    bool is_known = false;
    bool is_watched = watched_tree_add(&changes->tree, fd, visit->path, &is_known, &err);

    if (!is_watched)
        changes_note_gap(changes, change_hub_stamp(changes->hub));
    changes->lacks_watches |= !is_watched && changes->upper_fd >= 0;
    if (!is_watched && visit->purpose == VISIT_WATCH)
        return false;
    if (visit->purpose == VISIT_CHECK) {
        if (is_known)
            return false;
        visit->purpose = is_watched ? VISIT_ARRIVAL : VISIT_SURVEY;
    }
    if (visit->purpose == VISIT_SURVEY && !is_known && visit->path[0] &&
        visit->time_us != changes->begun_us && may_have_moved(fd, visit->time_us))
        miss(changes);
    if (visit->purpose == VISIT_SURVEY && changes->upper_fd >= 0) {
        fd_close(&fd);
        fd = turn_to_upper(changes, visit, is_watched && !is_known);
        if (fd < 0)
            return false;
    }
    visit->listing = fdopendir(fd);
    if (visit->listing)
        fd_take(&fd);
    else
        miss_directory(changes);
    return visit->listing != NULL;
}

static void examine(struct changes *changes, const struct visit *visit, const struct dirent *entry)
{
    const char *name = entry->d_name;
    struct stat status;

    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
        (visit->purpose == VISIT_WATCH && entry->d_type != DT_DIR))
        return;
    if (fstatat(dirfd(visit->listing), name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno != ENOENT)
            miss_directory(changes);
        return;
    }

    AUTO_FREE char *path = beneath_join(visit->path, name);

    if (S_ISDIR(status.st_mode))
        change_scan_plan_directory(changes, path,
                                   visit->purpose == VISIT_RETURN ? VISIT_CHECK : visit->purpose,
                                   visit->time_us);
    else if (visit->purpose == VISIT_ARRIVAL)
        changes_note_file(changes, path, change_hub_stamp(changes->hub), visit->time_us);
    else if (journal_is_newer(&status, visit->time_us))
        changes_note_file(changes, path, change_hub_stamp(changes->hub), 0);
}

void change_scan_run(struct changes *changes, int64_t deadline_us)
{
    for (size_t steps = 0; steps < MIN_STEPS || clock_wall_us() < deadline_us; steps++) {
        struct visit_queue *queue =
            changes->visits.count > 0 ? &changes->visits : &changes->watchings;
        struct visit *visit = STAILQ_FIRST(&queue->items);
        const struct dirent *entry = NULL;

        if (!visit)
            break;
        if ((visit->listing || begin_visit(changes, visit)) && (entry = readdir(visit->listing)))
            examine(changes, visit, entry);
        else
            end_visit(queue);
    }
    changes->is_busy = changes->visits.count + changes->watchings.count > 0;
}

void change_scan_clear(struct changes *changes)
{
    while (changes->visits.count > 0)
        end_visit(&changes->visits);
    while (changes->watchings.count > 0)
        end_visit(&changes->watchings);
}
