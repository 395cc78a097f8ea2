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
#include "sessions/workspace/copy_walk.h"
#include "sessions/workspace/tracker.h"

#define PIECE_BYTES ((off_t)(64 * MIB))
#define COMPARED_BYTES (128 * KIB)

const char *walk_path(const struct walk *walk)
{
    return buffer_bytes(&walk->path).data;
}

bool walk_charge(struct walk *walk, int64_t bytes, struct error *err)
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

// NOLINTNEXTLINE(misc-no-recursion): bounded by WALK_MAX_DEPTH
bool walk_visit(struct walk *walk, struct pair pair, walk_visitor *visit, struct error *err)
{
    size_t path_len = walk->path.len;

    walk->depth++;
    buffer_format(&walk->path, "/%s", pair.name);

    bool done = visit(walk, pair, err) || error_wrap(err, "%.40s", pair.name);
    walk->path.data[walk->path.len = path_len] = '\0';
    walk->depth--;
    return done;
}

static bool is_in_any(const struct opened *levels, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (fstatat(levels[i].fd, name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0)
            return true;
    }
    return false;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by WALK_MAX_DEPTH
static bool visit_level(struct walk *walk, const struct opened *levels, size_t index,
                        struct pair pair, walk_visitor *visit, struct error *err)
{
    AUTO_CLOSE int fd = fcntl(levels[index].fd, F_DUPFD_CLOEXEC, 0);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    bool done = true;

    if (!listing)
        return error_errno(err, "list it");
    fd_take(&fd);
    rewinddir(listing);
    for (const struct dirent *entry; done && (errno = 0, entry = readdir(listing));) {
        pair.name = entry->d_name;
        if (strcmp(pair.name, ".") != 0 && strcmp(pair.name, "..") != 0 &&
            !is_in_any(levels, index, pair.name))
            done = walk_visit(walk, pair, visit, err);
    }
    done = done && (errno == 0 || error_errno(err, "list it"));
    closedir(listing);
    return done;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by WALK_MAX_DEPTH
bool walk_visit_all(struct walk *walk, const struct opened *levels, size_t count, struct pair pair,
                    walk_visitor *visit, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (!visit_level(walk, levels, i, pair, visit, err))
            return false;
    }
    return true;
}

static struct pair pair_of(const struct walk *walk, const struct stack *from,
                           const struct opened *to)
{
    bool is_vouched_for = walk->baseline && baseline_vouches_for_directory(
                                                walk->baseline, walk_path(walk), &to->info);

    return (struct pair){.source = from, .to = to->fd, .is_vouched_for = is_vouched_for};
}

/* What the walk may add to the mode of an original. */
static mode_t may_lend(const struct walk *walk, mode_t permissions)
{
    return walk->copy_tree->is_foreign ? 0 : permissions;
}

/* Whether a failure to open an original means only that the copy will not have it. */
static bool is_left_out(const struct walk *walk, int errnum)
{
    return beneath_was_absent(errnum) || (walk->copy_tree->is_foreign && errnum == EACCES);
}

/* Root could read what a jail that had the folder itself could not. */
static bool is_withheld(const struct walk *walk, const struct opened *from)
{
    const struct stat *top = &walk->source.levels[0].info;
    mode_t needed = S_ISDIR(from->info.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
    int shift = from->info.st_uid == top->st_uid ? 6 : from->info.st_gid == top->st_gid ? 3 : 0;

    return walk->copy_tree->is_foreign &&
           (geteuid() == 0 ? ((from->info.st_mode >> shift) & needed) != needed
                           : S_ISDIR(from->info.st_mode) && faccessat(from->fd, ".", X_OK, 0) < 0);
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
    AUTO_STACK(from);
    AUTO_OPENED(to);

    if (fstatat(pair.to, pair.name, &present, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || error_errno(err, "look at it");
    if (stack_find(pair.source, pair.name, &original) < 0) {
        if (errno != ENOENT)
            return error_errno(err, "look at it");

        /* No copy has the socket on which a command was listening, and may be still. */
        return (S_ISSOCK(present.st_mode) && baseline_is_older(walk->baseline, &present)) ||
               tree_remove(pair.to, pair.name, err);
    }
    if (!S_ISDIR(original.st_mode) || !S_ISDIR(present.st_mode))
        return may_stay(walk, &original, &present) || tree_remove(pair.to, pair.name, err);
    if (!stack_enter(&from, pair.source, pair.name, WALK_SEARCHABLE) ||
        !opened_open(&to, pair.to, pair.name, S_IFDIR, S_IRWXU))
        return error_errno(err, "read it");
    return walk_visit_all(walk, &to, 1, pair_of(walk, &from, &to), prune_entry, err);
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

        if (!walk_charge(walk, len, err))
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
    return attributes_copy(from, to, &walk->top.info, &walk->copy_tree->bytes, err);
}

/* A mapping of an overlay's file holds only the one in its upper folder. */
static void note_file(const struct walk *walk, const struct opened *from)
{
    if (!walk->copy_tree->baseline || from->info.st_size == 0)
        return;

    AUTO_CLOSE int upper = walk->upper_fd < 0 ? -1
                                              : beneath_open(walk->upper_fd, walk_path(walk) + 1,
                                                             O_RDONLY | O_NONBLOCK);
    baseline_note_file(walk->copy_tree->baseline, upper >= 0 ? upper : from->fd, &from->info);
}

/* With `compares`, a file that is there stays if it has the same bytes: a command may have it open.
 */
static bool copy_file(struct walk *walk, struct pair pair, bool compares, struct error *err)
{
    AUTO_OPENED(from);
    AUTO_OPENED(present);

    if (!opened_open(&from, pair.from, pair.name, S_IFREG, may_lend(walk, S_IRUSR)))
        return is_left_out(walk, errno) || error_errno(err, "read it");
    if (is_withheld(walk, &from))
        return true;
    note_file(walk, &from);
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
           attributes_set(original, pair.to, pair.name, &walk->top.info, err);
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
    return attributes_set(original, pair.to, pair.name, &walk->top.info, err);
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
        return hard_links_join(walk->top.fd, first, pair.to, pair.name, err);
    if (!copy_leaf(walk, pair, original, err))
        return false;

    /* There is no copy of one that has vanished meanwhile. */
    return faccessat(pair.to, pair.name, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) < 0 ||
           hard_links_add(&walk->links, &identity, walk_path(walk), err);
}

/* One that is there already stays, since it may be a mount point or a working directory. */
bool walk_reach_directory(struct pair pair, struct opened *to, struct error *err)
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

void walk_note_directory(struct walk *walk, const struct opened *from)
{
    struct copy_tree *copy_tree = walk->copy_tree;

    copy_tree->has_long_paths |= walk->path.len > COPY_TREE_LONG_PATH_BYTES;
    if (copy_tree->tracker)
        tracker_watch(copy_tree->tracker, from->fd, walk_path(walk));
    if (copy_tree->baseline)
        baseline_note_directory(copy_tree->baseline, walk_path(walk), &from->info);
}

bool walk_finish_directory(struct walk *walk, const struct opened *from, struct opened *to,
                           struct error *err)
{
    to->lent = 0;
    return copy_attributes(walk, from, to->fd, err);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by WALK_MAX_DEPTH
static bool fill_directory(struct walk *walk, const struct stack *from, struct opened *to,
                           struct error *err)
{
    walk_note_directory(walk, &from->levels[0]);
    return walk_visit_all(walk, from->levels, from->count, pair_of(walk, from, to), walk_copy_entry,
                          err) &&
           walk_finish_directory(walk, &from->levels[0], to, err);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by WALK_MAX_DEPTH
static bool copy_directory(struct walk *walk, struct pair pair, struct error *err)
{
    AUTO_STACK(from);
    AUTO_OPENED(to);

    if (!stack_enter(&from, pair.source, pair.name, may_lend(walk, WALK_SEARCHABLE)))
        return is_left_out(walk, errno) || error_errno(err, "read it");
    if (is_withheld(walk, &from.levels[0]))
        return true;
    if (walk->depth > WALK_MAX_DEPTH)
        return error_set(err, ERROR_TOO_LARGE, "directories nest over %d deep", WALK_MAX_DEPTH);
    return walk_reach_directory(pair, &to, err) && fill_directory(walk, &from, &to, err);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by WALK_MAX_DEPTH
bool walk_copy_entry(struct walk *walk, struct pair pair, struct error *err)
{
    struct stat original;

    pair.from = stack_find(pair.source, pair.name, &original);
    if (pair.from < 0)
        return errno == ENOENT || error_errno(err, "look at it");
    if (!walk_charge(walk, COPY_TREE_ENTRY_BYTES, err))
        return false;
    if (S_ISDIR(original.st_mode))
        return copy_directory(walk, pair, err);
    if (!S_ISREG(original.st_mode) && !S_ISLNK(original.st_mode) && !S_ISFIFO(original.st_mode))
        return true;
    if (walk->copy_tree->links_files && linkat(pair.from, pair.name, pair.to, pair.name, 0) == 0)
        return true;
    return original.st_nlink > 1 ? copy_linked_leaf(walk, pair, &original, err)
                                 : copy_leaf(walk, pair, &original, err);
}

bool walk_begin(struct walk *walk, const struct string_list *from, const char *to,
                struct error *err)
{
    const struct copy_tree *copy_tree = walk->copy_tree;
    struct statvfs disk;

    walk->room_bytes = INT64_MAX;
    walk->top.fd = -1;
    walk->upper_fd = copy_tree->upper ? open(copy_tree->upper, O_PATH | O_CLOEXEC) : -1;
    if (!stack_open(&walk->source, from, may_lend(walk, WALK_SEARCHABLE)) ||
        !opened_open(&walk->top, AT_FDCWD, to, S_IFDIR, S_IRWXU))
        return error_errno(err, "open a folder");
    if (!walk->baseline && fstatvfs(walk->top.fd, &disk) == 0 && disk.f_blocks > 0)
        walk->room_bytes =
            copy_tree->bytes + (int64_t)(disk.f_bavail * disk.f_frsize) - copy_tree->reserve_bytes;
    return true;
}

void walk_clear(struct walk *walk)
{
    stack_close(&walk->source);
    opened_close(&walk->top);
    fd_close(&walk->upper_fd);
    buffer_clear(&walk->path);
    hard_links_clear(&walk->links);
}

bool walk_conclude(bool succeeded, struct error *err)
{
    if (!succeeded && (err->errnum == ENOSPC || err->errnum == EDQUOT))
        err->kind = ERROR_NO_SPACE;
    return succeeded;
}

bool copy_tree_copy_layers(struct copy_tree *copy_tree, const struct string_list *from,
                           const char *to, struct error *err)
{
    CLEANUP(walk_clear) struct walk walk = {.copy_tree = copy_tree};

    if (!walk_begin(&walk, from, to, err) || !fill_directory(&walk, &walk.source, &walk.top, err))
        return walk_conclude(false, err);
    if (copy_tree->baseline)
        baseline_seal(copy_tree->baseline);
    return true;
}

bool copy_tree_copy(struct copy_tree *copy_tree, const char *from, const char *to,
                    struct error *err)
{
    AUTO_STRINGS struct string_list layers = {0};

    string_list_add(&layers, from);
    return copy_tree_copy_layers(copy_tree, &layers, to, err);
}

bool copy_tree_restore(const struct baseline *baseline, const struct string_list *from,
                       const char *to, struct error *err)
{
    struct copy_tree unlimited = {.max_bytes = INT64_MAX};
    CLEANUP(walk_clear) struct walk walk = {.copy_tree = &unlimited, .baseline = baseline};

    return walk_conclude(walk_begin(&walk, from, to, err) &&
                             walk_visit_all(&walk, &walk.top, 1,
                                            pair_of(&walk, &walk.source, &walk.top), prune_entry,
                                            err) &&
                             fill_directory(&walk, &walk.source, &walk.top, err),
                         err);
}
