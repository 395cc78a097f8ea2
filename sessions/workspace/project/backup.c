#include "sessions/workspace/project/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/path.h"
#include "protocol/base/tree.h"
#include "sessions/workspace/place.h"
#include "sessions/workspace/project/comparison.h"
#include "sessions/workspace/project/leaf.h"
#include "sessions/workspace/project/names.h"

/* How much is copied beforehand, of which each file counts for the second at least. */
#define COPIED_BYTES ((int64_t)(128 * MIB))
#define FILE_COST_BYTES ((int64_t)(64 * KIB))

enum {
    COARSEST_CLOCK_S = 2 /* of any file system */
};

/* What tells, without reading it, that a file has not changed. */
struct mark {
    bool is_copied;
    bool is_held;
    ino_t inode;
    struct timespec changed_at;
};

struct backup {
    char *copy;
    int folder_fd;
    int copy_fd;
    time_t taken_at;
    struct change_list files;
    struct mark *marks;
    struct held_files *held;
};

static void backup_free(struct backup *backup)
{
    fd_close(&backup->folder_fd);
    fd_close(&backup->copy_fd);
    change_list_clear(&backup->files);
    free(backup->marks);
    free(backup->copy);
    free(backup);
}

static bool is_wanted(const char *path, const char *name, bool is_directory, const void *context)
{
    const struct backup_plan *plan = context;
    AUTO_FREE char *absolute = path_resolve(plan->folder, path);

    return !(is_directory && name_is_cache(name)) && !string_list_has(plan->omitted, absolute);
}

struct size {
    size_t index;
    int64_t bytes;
};

static int compare_sizes(const void *a, const void *b)
{
    int64_t one = ((const struct size *)a)->bytes, other = ((const struct size *)b)->bytes;

    return (one < other) - (one > other);
}

/* The largest comes first. */
static struct size *measure(const struct backup *backup, size_t *unreadable_count)
{
    struct size *sizes = alloc_zeroed((backup->files.count + 1) * sizeof(*sizes));

    for (size_t i = 0; i < backup->files.count; i++) {
        AUTO_LEAF(leaf);

        sizes[i].index = i;
        if (leaf_open(&leaf, backup->folder_fd, backup->files.items[i].path))
            sizes[i].bytes = leaf.info.st_blocks * S_BLKSIZE;
        else
            *unreadable_count += errno == EACCES;
    }
    qsort(sizes, backup->files.count, sizeof(*sizes), compare_sizes);
    return sizes;
}

static bool shares_blocks(const struct backup *backup, size_t index)
{
    AUTO_CLOSE int fd = openat(backup->copy_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    AUTO_LEAF(leaf);

    return leaf_open(&leaf, backup->folder_fd, backup->files.items[index].path) &&
           ioctl(fd, FICLONE, leaf.file.fd) == 0;
}

/* Holds the largest files, until the rest are quick to copy. Returns the size of the rest. */
static int64_t hold_largest(struct backup *backup, const struct size *sizes, int64_t reserve_bytes)
{
    int64_t bytes = 0, cost = 0, budget = COPIED_BYTES;
    struct statvfs disk;

    for (size_t i = 0; i < backup->files.count; i++) {
        bytes += sizes[i].bytes;
        cost += MAX(sizes[i].bytes, FILE_COST_BYTES);
    }
    if (fstatvfs(backup->copy_fd, &disk) == 0 && disk.f_blocks > 0)
        budget = MIN(budget, ((int64_t)(disk.f_bavail * disk.f_frsize) - reserve_bytes) / 2);
    if (cost > budget && bytes > 0 && shares_blocks(backup, sizes[0].index))
        return 0;
    for (size_t i = 0; i < backup->files.count && cost > budget; i++) {
        const char *path = backup->files.items[sizes[i].index].path;
        AUTO_LEAF(leaf);

        if (leaf_open(&leaf, backup->folder_fd, path) &&
            held_files_add(backup->held, path, &leaf)) {
            backup->marks[sizes[i].index].is_held = true;
            bytes -= sizes[i].bytes;
            cost -= MAX(sizes[i].bytes, FILE_COST_BYTES);
        }
    }
    return bytes;
}

/* Room is not asked for beforehand, since a copy that shares its blocks takes none. */
static bool copy_one(struct backup *backup, size_t index, int64_t reserve_bytes)
{
    const char *path = backup->files.items[index].path;
    const char *name;
    struct statvfs disk;
    AUTO_LEAF(leaf);

    if (!leaf_open(&leaf, backup->folder_fd, path))
        return errno == EACCES || errno == ENOENT;
    if (!leaf_has_content(&leaf.info))
        return true;

    AUTO_CLOSE int fd = leaf_make_parent(backup->copy_fd, path, &name);
    const struct timespec times[] = {leaf.info.st_atim, leaf.info.st_mtim};

    if (fd < 0 || !leaf_copy(&leaf, fd, name, leaf.info.st_mode) ||
        utimensat(fd, name, times, AT_SYMLINK_NOFOLLOW) < 0 || fstatvfs(fd, &disk) < 0)
        return false;
    backup->marks[index] = (struct mark){true, false, leaf.info.st_ino, leaf.info.st_ctim};
    errno = ENOSPC;
    return disk.f_blocks == 0 || (int64_t)(disk.f_bavail * disk.f_frsize) >= reserve_bytes;
}

static bool fill(struct backup *backup, const struct backup_plan *plan, struct error *err)
{
    size_t unreadable_count = 0;
    struct comparison all = {is_wanted, plan, .unreadable_count = &unreadable_count};

    backup->folder_fd = open(plan->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (backup->folder_fd < 0)
        return error_errno(err, "open %s", plan->folder);
    if (mkdir(plan->copy, 0700) < 0 ||
        (backup->copy_fd = open(plan->copy, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "make %s", plan->copy);
    if (!comparison_run(&all, -1, backup->folder_fd, &backup->files, err))
        return false;

    AUTO_FREE struct size *sizes = measure(backup, &unreadable_count);

    backup->marks = alloc_zeroed((backup->files.count + 1) * sizeof(*backup->marks));
    backup->held = held_files_new(backup->folder_fd, backup->copy_fd, plan->reserve_bytes);
    plan->on_measured(hold_largest(backup, sizes, plan->reserve_bytes), unreadable_count);
    if (!held_files_watch(backup->held, err))
        return false;
    for (size_t i = 0; i < backup->files.count; i++) {
        if (!backup->marks[i].is_held && !copy_one(backup, i, plan->reserve_bytes))
            return place_explain(err, backup->files.items[i].path);
    }
    return true;
}

struct backup *backup_take(const struct backup_plan *plan, struct error *err)
{
    struct backup *backup = alloc_zeroed(sizeof(*backup));

    *backup = (struct backup){alloc_string(plan->copy), -1, -1, .taken_at = time(NULL)};
    if (fill(backup, plan, err))
        return backup;

    CLEANUP(held_outcome_clear) struct held_outcome outcome = {0};

    if (backup->held)
        held_files_finish(backup->held, &outcome);
    tree_remove(AT_FDCWD, plan->copy, &(struct error){0});
    backup_free(backup);
    return NULL;
}

static bool is_unchanged(const struct backup *backup, const char *path, const struct mark *mark)
{
    AUTO_LEAF(now);
    AUTO_LEAF(then);
    bool are_alike = false;

    if (!leaf_open(&now, backup->folder_fd, path))
        return false;
    if (!mark->is_held && now.info.st_ino == mark->inode &&
        now.info.st_ctim.tv_sec == mark->changed_at.tv_sec &&
        now.info.st_ctim.tv_nsec == mark->changed_at.tv_nsec &&
        mark->changed_at.tv_sec < backup->taken_at - COARSEST_CLOCK_S)
        return true;
    return leaf_open(&then, backup->copy_fd, path) && leaf_compare(&then, &now, &are_alike) &&
           are_alike;
}

void backup_finish(struct backup *backup, struct string_list *kept, struct held_outcome *held)
{
    held_files_finish(backup->held, held);
    for (size_t i = 0; i < held->copied.count; i++) {
        const struct change *file = change_list_find(&backup->files, held->copied.items[i]);

        backup->marks[file - backup->files.items].is_copied = true;
    }
    for (size_t i = 0; i < backup->files.count; i++) {
        const char *path = backup->files.items[i].path;

        if (!backup->marks[i].is_copied)
            continue;
        if (!is_unchanged(backup, path, &backup->marks[i]))
            string_list_add(kept, path);
        else if (unlinkat(backup->copy_fd, path, 0) == 0)
            leaf_remove_parents(backup->copy_fd, path, 0);
    }
    if (kept->count == 0)
        tree_remove(AT_FDCWD, backup->copy, &(struct error){0});
    backup_free(backup);
}
