#include "sessions/workspace/copy_tree.h"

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

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/fd.h"
#include "protocol/base/tree.h"
#include "sessions/workspace/attributes.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/hard_links.h"
#include "sessions/workspace/opened.h"

#define PIECE_BYTES ((off_t)(64 * MIB))
#define COMPARED_BYTES (128 * KIB)

enum {
    MAX_DEPTH = 128,
    SEARCHABLE = S_IRUSR | S_IXUSR,
};

struct walk {
    struct copy_tree *copy_tree;
    const struct baseline *baseline; /* of `to`, if that is being restored */
    int64_t room_bytes;              /* above the reserve */
    int top_fd;                      /* of `to` */
    struct stat owner;               /* of that, who gets all that is made */
    struct buffer path;              /* of the entry in hand, with a slash before each name */
    int depth;
    struct hard_links links;
};

/* One name, in the same directory on both sides. */
struct pair {
    int from;
    int to;
    bool is_vouched_for; /* `to`, by the baseline */
    const char *name;
};

typedef bool visitor(struct walk *walk, struct pair pair, struct error *err);

static const char *path_of(const struct walk *walk)
{
    return buffer_bytes(&walk->path).data;
}

static bool charge(struct walk *walk, int64_t bytes, struct error *err)
{
    struct copy_tree *copy_tree = walk->copy_tree;

    copy_tree->bytes += bytes;
    if (copy_tree->is_cancelled)
        return error_set(err, ERROR_CONFLICT, "the copy was cancelled");
    if (copy_tree->bytes > copy_tree->max_bytes)
        return error_set(err, ERROR_NO_SPACE,
                         "the copy is over the %" PRId64 " MiB that disk_mb leaves",
                         copy_tree->max_bytes / (int64_t)MIB);
    return copy_tree->bytes <= walk->room_bytes ||
           error_set(err, ERROR_NO_SPACE, "the copy would eat into the reserve (disk_reserve_mb)");
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool for_each(struct walk *walk, int listed, struct pair pair, visitor *visit,
                     struct error *err)
{
    AUTO_CLOSE int fd = fcntl(listed, F_DUPFD_CLOEXEC, 0);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    size_t path_len = walk->path.len;
    bool done = true;

    if (!listing)
        return error_errno(err, "list it");
    fd_take(&fd);
    rewinddir(listing);
    walk->depth++;
    for (const struct dirent *entry; done && (errno = 0, entry = readdir(listing));) {
        pair.name = entry->d_name;
        if (strcmp(pair.name, ".") == 0 || strcmp(pair.name, "..") == 0)
            continue;
        buffer_format(&walk->path, "/%s", pair.name);
        done = visit(walk, pair, err) || error_wrap(err, "%.40s", pair.name);
        walk->path.data[walk->path.len = path_len] = '\0';
    }
    done = done && (errno == 0 || error_errno(err, "list it"));
    walk->depth--;
    closedir(listing);
    return done;
}

static struct pair pair_of(const struct walk *walk, const struct opened *from,
                           const struct opened *to)
{
    bool is_vouched_for =
        walk->baseline && baseline_vouches_for_directory(walk->baseline, path_of(walk), &to->info);

    return (struct pair){from->fd, to->fd, is_vouched_for, NULL};
}

/* Such a file stays, since it may be a mount point, and removing one unmounts it in the jail. */
static bool is_blank(const struct stat *info)
{
    return S_ISREG(info->st_mode) && info->st_size == 0 && info->st_nlink == 1;
}

/* So does this, since a command may be reading it. */
static bool is_lone_fifo(const struct stat *info)
{
    return S_ISFIFO(info->st_mode) && info->st_nlink == 1;
}

static bool looks_unchanged(const struct walk *walk, const struct stat *original,
                            const struct stat *present)
{
    return baseline_is_older(walk->baseline, present) &&
           (present->st_mode | S_ISUID | S_ISGID) == (original->st_mode | S_ISUID | S_ISGID) &&
           present->st_size == original->st_size && present->st_nlink == original->st_nlink &&
           present->st_mtim.tv_sec == original->st_mtim.tv_sec &&
           present->st_mtim.tv_nsec == original->st_mtim.tv_nsec;
}

static bool may_stay(const struct walk *walk, const struct stat *original,
                     const struct stat *present)
{
    return looks_unchanged(walk, original, present) ||
           (is_blank(present) && S_ISREG(original->st_mode)) ||
           (is_lone_fifo(present) && S_ISFIFO(original->st_mode));
}

/* Removes what the copy lacks, or will replace. */
// NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than the copy
static bool prune_entry(struct walk *walk, struct pair pair, struct error *err)
{
    struct stat original, present;
    AUTO_OPENED(from);
    AUTO_OPENED(to);

    if (fstatat(pair.to, pair.name, &present, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || error_errno(err, "look at it");
    if (fstatat(pair.from, pair.name, &original, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno != ENOENT)
            return error_errno(err, "look at it");

        /* No copy has the socket on which a command was listening, and may be still. */
        return (S_ISSOCK(present.st_mode) && baseline_is_older(walk->baseline, &present)) ||
               tree_remove(pair.to, pair.name, err);
    }
    if (!S_ISDIR(original.st_mode) || !S_ISDIR(present.st_mode))
        return may_stay(walk, &original, &present) || tree_remove(pair.to, pair.name, err);
    if (!opened_open(&from, pair.from, pair.name, S_IFDIR, SEARCHABLE) ||
        !opened_open(&to, pair.to, pair.name, S_IFDIR, S_IRWXU))
        return error_errno(err, "read it");
    return for_each(walk, to.fd, pair_of(walk, &from, &to), prune_entry, err);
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

/* Where the hole at `at` ends, or `size`. */
static off_t skip_hole(int fd, off_t at, off_t size)
{
    off_t data = lseek(fd, at, SEEK_DATA);

    return data >= 0 ? MIN(data, size) : errno == ENXIO ? size : at;
}

static bool copy_content(struct walk *walk, int from, int to, off_t size, struct error *err)
{
    for (off_t at = 0; at < size && (at = skip_hole(from, at, size)) < size;) {
        off_t hole = lseek(from, at, SEEK_HOLE);
        off_t len = MIN((hole > at ? MIN(hole, size) : size) - at, PIECE_BYTES);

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

static bool have_same_content(int one, int other, off_t size)
{
    AUTO_FREE char *pieces = alloc_resize(NULL, 2, COMPARED_BYTES);

    for (off_t at = 0; (at = MIN(skip_hole(one, at, size), skip_hole(other, at, size))) < size;) {
        ssize_t len = pread(one, pieces, COMPARED_BYTES, at);

        if (len <= 0 || pread(other, pieces + COMPARED_BYTES, COMPARED_BYTES, at) != len ||
            memcmp(pieces, pieces + COMPARED_BYTES, (size_t)len) != 0)
            return false;
        at += len;
    }
    return true;
}

static int reach_file(struct pair pair, struct error *err)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    int fd = openat(pair.to, pair.name, flags, 0600);

    if (fd < 0 && errno == EEXIST) {
        AUTO_OPENED(present);

        if (opened_open(&present, pair.to, pair.name, S_IFREG, S_IRUSR) &&
            is_blank(&present.info) && fchmod(present.fd, 0600) == 0) {
            present.lent = 0;
            fd = open(beneath_name_of(present.fd).text, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
        } else if (tree_remove(pair.to, pair.name, err)) {
            fd = openat(pair.to, pair.name, flags, 0600);
        } else {
            return -1;
        }
    }
    if (fd < 0)
        error_errno(err, "create it");
    return fd;
}

static bool copy_attributes(struct walk *walk, const struct opened *from, int to, struct error *err)
{
    return attributes_copy(from, to, &walk->owner, &walk->copy_tree->bytes, err);
}

/* With `compares`, a file that is there stays if it has the same bytes: a command may have it open.
 */
static bool copy_file(struct walk *walk, struct pair pair, bool compares, struct error *err)
{
    AUTO_OPENED(from);
    AUTO_OPENED(present);

    if (!opened_open(&from, pair.from, pair.name, S_IFREG, S_IRUSR))
        return beneath_was_absent(errno) || error_errno(err, "read it");
    if (walk->copy_tree->baseline && from.info.st_size > 0)
        baseline_note_file(walk->copy_tree->baseline, from.fd, &from.info);
    if (compares && opened_open(&present, pair.to, pair.name, S_IFREG, S_IRUSR | S_IWUSR) &&
        have_same_content(from.fd, present.fd, from.info.st_size))
        return copy_attributes(walk, &from, present.fd, err);
    opened_close(&present);

    AUTO_CLOSE int to = reach_file(pair, err);
    return to >= 0 && copy_content(walk, from.fd, to, from.info.st_size, err) &&
           copy_attributes(walk, &from, to, err);
}

static bool copy_symlink(struct walk *walk, struct pair pair, const struct stat *original,
                         struct error *err)
{
    AUTO_FREE char *target = beneath_read_link(pair.from, pair.name);

    if (!target)
        return errno == ENOENT || errno == EINVAL || error_errno(err, "read the link");
    return tree_remove(pair.to, pair.name, err) &&
           (symlinkat(target, pair.to, pair.name) == 0 || error_errno(err, "create the link")) &&
           attributes_set(original, pair.to, pair.name, &walk->owner, err);
}

static bool copy_fifo(struct walk *walk, struct pair pair, const struct stat *original,
                      struct error *err)
{
    struct stat present;

    if (fstatat(pair.to, pair.name, &present, AT_SYMLINK_NOFOLLOW) < 0 || !is_lone_fifo(&present)) {
        if (!tree_remove(pair.to, pair.name, err))
            return false;
        if (mkfifoat(pair.to, pair.name, 0600) < 0)
            return error_errno(err, "create it");
    }
    return attributes_set(original, pair.to, pair.name, &walk->owner, err);
}

static bool copy_leaf(struct walk *walk, struct pair pair, const struct stat *original,
                      struct error *err)
{
    struct stat present;
    bool is_alike = walk->baseline &&
                    fstatat(pair.to, pair.name, &present, AT_SYMLINK_NOFOLLOW) == 0 &&
                    looks_unchanged(walk, original, &present);

    if (is_alike && pair.is_vouched_for && baseline_vouches_for_file(walk->baseline, &present))
        return true;
    if (S_ISREG(original->st_mode))
        return copy_file(walk, pair, is_alike && original->st_nlink == 1, err);
    return S_ISLNK(original->st_mode) ? copy_symlink(walk, pair, original, err)
                                      : copy_fifo(walk, pair, original, err);
}

static bool copy_linked_leaf(struct walk *walk, struct pair pair, const struct stat *original,
                             struct error *err)
{
    struct file_identity identity;

    if (!hard_links_identify(pair.from, pair.name, &identity))
        return errno == ENOENT || error_errno(err, "look at it");

    const char *first = hard_links_find(&walk->links, &identity);
    if (first)
        return hard_links_join(walk->top_fd, first, pair.to, pair.name, err);
    if (!copy_leaf(walk, pair, original, err))
        return false;

    /* There is no copy of one that has vanished meanwhile. */
    return faccessat(pair.to, pair.name, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) < 0 ||
           hard_links_add(&walk->links, &identity, path_of(walk), err);
}

/* One that is there already stays, since it may be a mount point or a working directory. */
static bool reach_directory(struct pair pair, struct opened *to, struct error *err)
{
    if (opened_open(to, pair.to, pair.name, S_IFDIR, S_IRWXU))
        return true;
    if (!beneath_was_absent(errno))
        return error_errno(err, "open its copy");
    if (!tree_remove(pair.to, pair.name, err))
        return false;
    mkdirat(pair.to, pair.name, 0700);
    return opened_open(to, pair.to, pair.name, S_IFDIR, S_IRWXU) || error_errno(err, "create it");
}

static visitor copy_entry;

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool fill_directory(struct walk *walk, const struct opened *from, struct opened *to,
                           struct error *err)
{
    if (walk->copy_tree->baseline)
        baseline_note_directory(walk->copy_tree->baseline, path_of(walk), &from->info);
    if (!for_each(walk, from->fd, pair_of(walk, from, to), copy_entry, err))
        return false;
    to->lent = 0;
    return copy_attributes(walk, from, to->fd, err);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool copy_directory(struct walk *walk, struct pair pair, struct error *err)
{
    AUTO_OPENED(from);
    AUTO_OPENED(to);

    if (!opened_open(&from, pair.from, pair.name, S_IFDIR, SEARCHABLE))
        return beneath_was_absent(errno) || error_errno(err, "read it");
    if (walk->depth > MAX_DEPTH)
        return error_set(err, ERROR_TOO_LARGE, "directories nest over %d deep", MAX_DEPTH);
    return reach_directory(pair, &to, err) && fill_directory(walk, &from, &to, err);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool copy_entry(struct walk *walk, struct pair pair, struct error *err)
{
    struct stat original;

    if (fstatat(pair.from, pair.name, &original, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || error_errno(err, "look at it");
    if (!charge(walk, COPY_TREE_ENTRY_BYTES, err))
        return false;
    if (S_ISDIR(original.st_mode))
        return copy_directory(walk, pair, err);
    if (!S_ISREG(original.st_mode) && !S_ISLNK(original.st_mode) && !S_ISFIFO(original.st_mode))
        return true;
    return original.st_nlink > 1 ? copy_linked_leaf(walk, pair, &original, err)
                                 : copy_leaf(walk, pair, &original, err);
}

static void walk_clear(struct walk *walk)
{
    buffer_clear(&walk->path);
    hard_links_clear(&walk->links);
}

static bool run(struct copy_tree *copy_tree, const struct baseline *baseline, const char *from_path,
                const char *to_path, struct error *err)
{
    CLEANUP(walk_clear)
    struct walk walk = {.copy_tree = copy_tree, .baseline = baseline, .room_bytes = INT64_MAX};
    AUTO_OPENED(from);
    AUTO_OPENED(to);
    struct statvfs disk;

    if (!opened_open(&from, AT_FDCWD, from_path, S_IFDIR, SEARCHABLE) ||
        !opened_open(&to, AT_FDCWD, to_path, S_IFDIR, S_IRWXU))
        return error_errno(err, "open a workspace");
    walk.top_fd = to.fd;
    walk.owner = to.info;
    if (!baseline && fstatvfs(to.fd, &disk) == 0 && disk.f_blocks > 0)
        walk.room_bytes = (int64_t)(disk.f_bavail * disk.f_frsize) - copy_tree->reserve_bytes;
    if ((!baseline || for_each(&walk, to.fd, pair_of(&walk, &from, &to), prune_entry, err)) &&
        fill_directory(&walk, &from, &to, err))
        return true;
    if (err->errnum == ENOSPC || err->errnum == EDQUOT)
        err->kind = ERROR_NO_SPACE;
    return false;
}

bool copy_tree_copy(struct copy_tree *copy_tree, const char *from, const char *to,
                    struct error *err)
{
    if (!run(copy_tree, NULL, from, to, err))
        return false;
    if (copy_tree->baseline)
        baseline_seal(copy_tree->baseline);
    return true;
}

bool copy_tree_restore(const struct baseline *baseline, const char *from, const char *to,
                       struct error *err)
{
    return run(&(struct copy_tree){.max_bytes = INT64_MAX}, baseline, from, to, err);
}
