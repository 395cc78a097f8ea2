#include "sessions/budget/disk_walk.h"

#include <dirent.h>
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

struct walk {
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

static int64_t visit(struct walk *walk, int parent_fd, const char *name)
{
    struct stat info;

    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
        fstatat(parent_fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;

    int64_t bytes = info.st_blocks * S_BLKSIZE;
    if (S_ISDIR(info.st_mode))
        descend(walk, parent_fd, name, &info);
    else if (info.st_nlink > 1)
        bytes /= (int64_t)info.st_nlink;
    return MAX(bytes, DISK_ENTRY_BYTES);
}

int64_t disk_walk(int directory_fd, const char *name, int64_t enough_bytes,
                  const atomic_bool *cancelled)
{
    struct walk walk = {0};
    int64_t bytes = visit(&walk, directory_fd, name);

    while (walk.depth > 0) {
        DIR *listing = walk.levels[walk.depth - 1].listing;
        bool goes_on = listing && bytes <= enough_bytes && !*cancelled;
        const struct dirent *entry = goes_on ? readdir(listing) : NULL;

        if (entry)
            bytes += visit(&walk, dirfd(listing), entry->d_name);
        else
            ascend(&walk);
    }
    free(walk.levels);
    return bytes;
}
