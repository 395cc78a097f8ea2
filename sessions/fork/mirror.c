#include "sessions/fork/mirror.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "protocol/base/fd.h"
#include "protocol/base/tree.h"

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define PIECE_BYTES ((off_t)(64 * MIB))

enum {
    MAX_DEPTH = 128,
    ENTRY_BYTES = 512, /* so that empty files are bounded too */
    KEPT_MODES = 01777,
};

struct walk {
    struct mirror *mirror;
    int64_t room_bytes; /* above the reserve */
    struct stat owner;  /* of the top of `to`, who gets all that is made */
    int depth;
};

/* One name, in the same directory on both sides. */
struct pair {
    int from;
    int to;
    const char *name;
};

static bool mirror_directory(struct walk *walk, int from, int to, struct error *err);

static bool charge(struct walk *walk, int64_t bytes, struct error *err)
{
    struct mirror *mirror = walk->mirror;

    mirror->bytes += bytes;
    if (mirror->is_cancelled)
        return error_set(err, ERROR_CONFLICT, "the copy was cancelled");
    if (mirror->bytes > mirror->max_bytes)
        return error_set(err, ERROR_NO_SPACE,
                         "the copy is over the %" PRId64 " MiB that disk_mb leaves",
                         mirror->max_bytes / (int64_t)MIB);
    return mirror->bytes <= walk->room_bytes ||
           error_set(err, ERROR_NO_SPACE, "the copy would eat into the reserve (disk_reserve_mb)");
}

/* Returns the bytes copied, 0 at the end, or -1. */
static ssize_t copy_piece(int from, int to, off_t at, size_t len)
{
    ssize_t copied = copy_file_range(from, &(off_t){at}, to, &(off_t){at}, len, 0);

    if (copied >= 0 ||
        !(errno == EXDEV || errno == EINVAL || errno == ENOSYS || errno == EOPNOTSUPP))
        return copied;
    return lseek(to, at, SEEK_SET) < 0 ? -1 : sendfile(to, from, &at, len);
}

static bool copy_content(struct walk *walk, int from, int to, off_t size, struct error *err)
{
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0 && at < size;) {
        off_t hole = lseek(from, at, SEEK_HOLE);
        off_t len = MIN(MIN(hole, size) - at, PIECE_BYTES);

        if (len <= 0)
            break;
        if (!charge(walk, len, err))
            return false;

        ssize_t copied = copy_piece(from, to, at, (size_t)len);
        if (copied < 0)
            return error_errno(err, "copy");
        if (copied == 0)
            break; /* it has been cut short meanwhile */
        at += copied;
    }
    return ftruncate(to, size) == 0 || error_errno(err, "set its size");
}

static bool copy_attributes(const struct walk *walk, int to, const struct stat *info,
                            struct error *err)
{
    const struct timespec times[] = {info->st_atim, info->st_mtim};

    if ((walk->owner.st_uid != geteuid() &&
         fchown(to, walk->owner.st_uid, walk->owner.st_gid) < 0) ||
        fchmod(to, info->st_mode & KEPT_MODES) < 0 || futimens(to, times) < 0)
        return error_errno(err, "set its mode and times");
    return true;
}

static bool is_blank(const struct stat *info)
{
    return S_ISREG(info->st_mode) && info->st_size == 0 && info->st_nlink == 1;
}

/* An empty file that is there already stays, since it may be a mount point, and removing one
 * unmounts it in the jail. */
static int reach_file(struct pair pair, struct error *err)
{
    struct stat info;

    if (fstatat(pair.to, pair.name, &info, AT_SYMLINK_NOFOLLOW) == 0 && is_blank(&info)) {
        AUTO_CLOSE int blank =
            openat(pair.to, pair.name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

        if (blank >= 0 && fstat(blank, &info) == 0 && is_blank(&info))
            return fd_take(&blank);
    }
    if (!tree_remove(pair.to, pair.name, err))
        return -1;

    int fd = openat(pair.to, pair.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        error_errno(err, "create it");
    return fd;
}

static bool copy_file(struct walk *walk, struct pair pair, struct error *err)
{
    AUTO_CLOSE int from =
        openat(pair.from, pair.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat info;

    if (from < 0 || fstat(from, &info) < 0)
        return errno == ENOENT || error_errno(err, "read it");
    if (!S_ISREG(info.st_mode))
        return true;

    AUTO_CLOSE int to = reach_file(pair, err);
    return to >= 0 && copy_content(walk, from, to, info.st_size, err) &&
           copy_attributes(walk, to, &info, err);
}

static bool copy_link(const struct walk *walk, struct pair pair, struct error *err)
{
    char target[PATH_MAX] = "";

    if (readlinkat(pair.from, pair.name, target, sizeof(target) - 1) < 0)
        return errno == ENOENT || error_errno(err, "read the link");
    if (symlinkat(target, pair.to, pair.name) < 0 ||
        fchownat(pair.to, pair.name, walk->owner.st_uid, walk->owner.st_gid, AT_SYMLINK_NOFOLLOW) <
            0)
        return error_errno(err, "create the link");
    return true;
}

/* One that is there already stays, since it may be a mount point or a working directory. */
static int reach_directory(struct pair pair, struct error *err)
{
    int fd = openat(pair.to, pair.name, DIRECTORY_FLAGS);

    if (fd >= 0)
        return fd;
    if (errno != ENOENT && !tree_remove(pair.to, pair.name, err))
        return -1;
    mkdirat(pair.to, pair.name, 0700);
    fd = openat(pair.to, pair.name, DIRECTORY_FLAGS);
    if (fd < 0)
        error_errno(err, "create it");
    return fd;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool copy_directory(struct walk *walk, struct pair pair, const struct stat *info,
                           struct error *err)
{
    AUTO_CLOSE int from = openat(pair.from, pair.name, DIRECTORY_FLAGS);

    if (from < 0)
        return errno == ENOENT || error_errno(err, "read it");
    if (walk->depth == MAX_DEPTH)
        return error_set(err, ERROR_TOO_LARGE, "directories nest over %d deep", MAX_DEPTH);

    AUTO_CLOSE int to = reach_directory(pair, err);
    walk->depth++;
    bool done = to >= 0 && mirror_directory(walk, from, to, err);
    walk->depth--;
    return done && copy_attributes(walk, to, info, err);
}

static bool is_before(struct timespec one, struct timespec other)
{
    return one.tv_sec < other.tv_sec || (one.tv_sec == other.tv_sec && one.tv_nsec < other.tv_nsec);
}

static bool is_unchanged(const struct walk *walk, struct pair pair, const struct stat *original)
{
    struct stat info;

    return fstatat(pair.to, pair.name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
           is_before(info.st_ctim, walk->mirror->equal_at) && info.st_mode == original->st_mode &&
           info.st_size == original->st_size && !is_before(info.st_mtim, original->st_mtim) &&
           !is_before(original->st_mtim, info.st_mtim);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool mirror_entry(struct walk *walk, struct pair pair, struct error *err)
{
    struct stat info;

    if (fstatat(pair.from, pair.name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || error_errno(err, "look at it");
    if (!charge(walk, ENTRY_BYTES, err))
        return false;
    if (S_ISDIR(info.st_mode))
        return copy_directory(walk, pair, &info, err);
    if (is_unchanged(walk, pair, &info))
        return true;
    if (S_ISREG(info.st_mode))
        return copy_file(walk, pair, err);
    return tree_remove(pair.to, pair.name, err) &&
           (!S_ISLNK(info.st_mode) || copy_link(walk, pair, err));
}

static bool remove_if_extra(struct walk *walk, struct pair pair, struct error *err)
{
    struct stat info;

    if (fstatat(pair.from, pair.name, &info, AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    return errno == ENOENT ? tree_remove(pair.to, pair.name, err) : error_errno(err, "look at it");
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool for_each(struct walk *walk, int listed, struct pair pair,
                     bool (*visit)(struct walk *walk, struct pair pair, struct error *err),
                     struct error *err)
{
    AUTO_CLOSE int fd = openat(listed, ".", DIRECTORY_FLAGS);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    bool done = true;

    if (!listing)
        return error_errno(err, "list it");
    fd_take(&fd);
    for (const struct dirent *entry; done && (entry = readdir(listing));) {
        pair.name = entry->d_name;
        if (strcmp(pair.name, ".") != 0 && strcmp(pair.name, "..") != 0)
            done = visit(walk, pair, err) || error_wrap(err, "%.40s", pair.name);
    }
    closedir(listing);
    return done;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool mirror_directory(struct walk *walk, int from, int to, struct error *err)
{
    struct pair pair = {from, to, NULL};

    if (fchmod(to, 0700) < 0)
        return error_errno(err, "make it writable");
    return for_each(walk, to, pair, remove_if_extra, err) &&
           for_each(walk, from, pair, mirror_entry, err);
}

bool mirror_run(struct mirror *mirror, const char *from, const char *to, struct error *err)
{
    AUTO_CLOSE int from_fd = open(from, DIRECTORY_FLAGS);
    AUTO_CLOSE int to_fd = open(to, DIRECTORY_FLAGS);
    struct walk walk = {.mirror = mirror, .room_bytes = INT64_MAX};
    struct statvfs disk;

    if (from_fd < 0 || to_fd < 0 || fstat(to_fd, &walk.owner) < 0)
        return error_errno(err, "open a workspace");
    if (!mirror->is_unreserved && fstatvfs(to_fd, &disk) == 0 && disk.f_blocks > 0)
        walk.room_bytes = (int64_t)(disk.f_bavail * disk.f_frsize) - mirror->reserve_bytes;
    return mirror_directory(&walk, from_fd, to_fd, err);
}

struct timespec mirror_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now;
}
