#include "sessions/workspace/disk_walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

enum {
    /* A kernel can nest directories without end, so deeper ones give up their descriptors while
     * the walk is beneath them, and are found again through "..". */
    OPEN_LEVELS = 32,
    READABLE = S_IRUSR | S_IXUSR,
};

struct level {
    DIR *listing;
    long position;
    ino_t inode;
    mode_t mode;
    bool was_unlocked;
};

enum step {
    STEP_ON,
    STEP_OVER, /* what is beneath this entry */
    STEP_STOP,
};

struct walk {
    enum step (*on_entry)(struct walk *walk, const char *name, const struct stat *info);
    const atomic_bool *cancelled; /* may be NULL */
    int64_t figure;
    int64_t enough;
    bool has_stopped;
    bool has_missed; /* something could not be read */

    struct level *levels;
    size_t depth;
    size_t capacity;
};

static DIR *open_listing(int parent_fd, const char *name)
{
    AUTO_CLOSE int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (listing)
        fd_take(&fd);
    return listing;
}

/* An ordinary user's kernel could otherwise hide its files behind a mode of 0. */
static bool unlock(int parent_fd, const char *name, mode_t mode)
{
    return (mode & READABLE) != READABLE && geteuid() != 0 &&
           fchmodat(parent_fd, name, (mode & ALLPERMS) | READABLE, AT_SYMLINK_NOFOLLOW) == 0;
}

static void close_level(struct level *level)
{
    struct stat info;

    if (!level->listing)
        return;
    if (level->was_unlocked && fstat(dirfd(level->listing), &info) == 0 &&
        info.st_ino == level->inode && info.st_mode == (level->mode | READABLE))
        fchmod(dirfd(level->listing), level->mode & ALLPERMS);
    closedir(TAKE(level->listing));
}

static void descend(struct walk *walk, int parent_fd, const char *name, const struct stat *info)
{
    struct level level = {.inode = info->st_ino, .mode = info->st_mode};

    level.was_unlocked = unlock(parent_fd, name, info->st_mode);
    level.listing = open_listing(parent_fd, name);
    walk->has_missed |= !level.listing;
    if (!level.listing)
        return;
    if (walk->depth > OPEN_LEVELS) {
        struct level *parent = &walk->levels[walk->depth - 1];

        parent->position = telldir(parent->listing);
        closedir(TAKE(parent->listing));
    }
    if (walk->depth == walk->capacity) {
        walk->capacity = 2 * walk->capacity + OPEN_LEVELS;
        walk->levels = alloc_resize(walk->levels, walk->capacity, sizeof(level));
    }
    walk->levels[walk->depth++] = level;
}

/* If the child has been moved, ".." is some other directory, perhaps outside the tree. */
static void reopen(struct level *parent, DIR *child)
{
    struct stat info;

    parent->listing = open_listing(dirfd(child), "..");
    if (!parent->listing)
        return;
    if (fstat(dirfd(parent->listing), &info) == 0 && info.st_ino == parent->inode)
        seekdir(parent->listing, parent->position);
    else
        closedir(TAKE(parent->listing));
}

static void ascend(struct walk *walk)
{
    struct level *level = &walk->levels[--walk->depth];

    if (walk->depth > 0 && !level[-1].listing && level->listing)
        reopen(&level[-1], level->listing);
    close_level(level);
}

static void visit(struct walk *walk, int parent_fd, const char *name)
{
    struct stat info;

    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return;
    if (fstatat(parent_fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0) {
        walk->has_missed |= errno != ENOENT;
        return;
    }

    enum step step = walk->on_entry(walk, name, &info);
    walk->has_stopped = step == STEP_STOP;
    if (step == STEP_ON && S_ISDIR(info.st_mode))
        descend(walk, parent_fd, name, &info);
}

static void run(struct walk *walk, int directory_fd, const char *name)
{
    visit(walk, directory_fd, name);
    while (walk->depth > 0) {
        DIR *listing = walk->levels[walk->depth - 1].listing;
        bool goes_on = listing && !walk->has_stopped && !(walk->cancelled && *walk->cancelled);

        errno = 0;

        const struct dirent *entry = goes_on ? readdir(listing) : NULL;
        walk->has_missed |= !listing || (!entry && errno != 0);
        if (entry)
            visit(walk, dirfd(listing), entry->d_name);
        else
            ascend(walk);
    }
    free(walk->levels);
}

static enum step add_size(struct walk *walk, const char *name, const struct stat *info)
{
    int64_t bytes = info->st_blocks * S_BLKSIZE;

    if (!S_ISDIR(info->st_mode) && info->st_nlink > 1)
        bytes /= (int64_t)info->st_nlink;
    walk->figure += MAX(bytes, DISK_ENTRY_BYTES);
    return walk->figure > walk->enough ? STEP_STOP : STEP_ON;
}

int64_t disk_walk(int directory_fd, const char *name, int64_t enough_bytes,
                  const atomic_bool *cancelled)
{
    struct walk walk = {.on_entry = add_size, .cancelled = cancelled, .enough = enough_bytes};

    run(&walk, directory_fd, name);
    return walk.figure;
}

static enum step seek_file(struct walk *walk, const char *name, const struct stat *info)
{
    if (!S_ISDIR(info->st_mode))
        return STEP_STOP;
    return walk->depth == 1 && strcmp(name, ".cache") == 0 ? STEP_OVER : STEP_ON;
}

bool disk_walk_finds_files(int directory_fd, const char *name)
{
    struct walk walk = {.on_entry = seek_file};

    run(&walk, directory_fd, name);
    return walk.has_stopped || walk.has_missed;
}

/* A program can set any time of modification, but not that of the change. A directory's moves when
 * a walk unlocks it. */
static enum step note_change(struct walk *walk, const char *name, const struct stat *info)
{
    int64_t changed_us = info->st_ctim.tv_sec * 1000000 + info->st_ctim.tv_nsec / 1000;

    if (!S_ISDIR(info->st_mode))
        walk->figure = MAX(walk->figure, changed_us);
    return STEP_ON;
}

int64_t disk_walk_latest_change_us(int directory_fd, const char *name, const atomic_bool *cancelled)
{
    struct walk walk = {.on_entry = note_change, .cancelled = cancelled};

    run(&walk, directory_fd, name);
    return walk.figure;
}
