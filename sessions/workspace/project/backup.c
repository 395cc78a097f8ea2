#include "sessions/workspace/project/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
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

enum {
    COARSEST_CLOCK_S = 2 /* of any file system */
};

/* What tells, without reading it, that a file has not changed. */
struct mark {
    bool is_copied;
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

static void measure(const struct backup *backup, const struct backup_plan *plan,
                    size_t unreadable_count)
{
    int64_t bytes = 0;

    for (size_t i = 0; i < backup->files.count; i++) {
        AUTO_LEAF(leaf);

        if (leaf_open(&leaf, backup->folder_fd, backup->files.items[i].path))
            bytes += leaf.info.st_blocks * 512;
        else
            unreadable_count += errno == EACCES;
    }
    plan->on_measured(bytes, unreadable_count);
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
    backup->marks[index] = (struct mark){true, leaf.info.st_ino, leaf.info.st_ctim};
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
    measure(backup, plan, unreadable_count);
    backup->marks = alloc_zeroed((backup->files.count + 1) * sizeof(*backup->marks));
    for (size_t i = 0; i < backup->files.count; i++) {
        if (!copy_one(backup, i, plan->reserve_bytes))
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
    if (now.info.st_ino == mark->inode && now.info.st_ctim.tv_sec == mark->changed_at.tv_sec &&
        now.info.st_ctim.tv_nsec == mark->changed_at.tv_nsec &&
        mark->changed_at.tv_sec < backup->taken_at - COARSEST_CLOCK_S)
        return true;
    return leaf_open(&then, backup->copy_fd, path) && leaf_compare(&then, &now, &are_alike) &&
           are_alike;
}

void backup_finish(struct backup *backup, struct string_list *kept)
{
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
