#include "sessions/workspace/project/leaf.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "sessions/workspace/beneath.h"

#define COMPARED_BYTES (64 * KIB)

void leaf_close(struct leaf *leaf)
{
    int errnum = errno;

    opened_close(&leaf->file);
    free(leaf->target);
    *leaf = (struct leaf){.file.fd = -1};
    errno = errnum;
}

/* The length of the path of the directory that holds the first `len` bytes of `path`. */
static size_t parent_len(const char *path, size_t len)
{
    const char *slash = memrchr(path, '/', len);

    return slash ? (size_t)(slash - path) : 0;
}

static int open_start(int top_fd, const char *path, size_t len)
{
    AUTO_FREE char *start = alloc_substring(path, len);

    return beneath_open_across(top_fd, start, O_PATH | O_DIRECTORY);
}

int leaf_open_parent(int top_fd, const char *path, const char **name)
{
    size_t len = parent_len(path, strlen(path));

    *name = len > 0 ? path + len + 1 : path;
    return open_start(top_fd, path, len);
}

size_t leaf_existing_len(int top_fd, const char *path)
{
    size_t len = strlen(path);

    while ((len = parent_len(path, len)) > 0) {
        AUTO_CLOSE int fd = open_start(top_fd, path, len);

        if (fd >= 0)
            break;
    }
    return len;
}

int leaf_make_parent(int top_fd, const char *path, const char **name)
{
    AUTO_CLOSE int fd = leaf_open_parent(top_fd, path, name);

    if (fd >= 0 || errno != ENOENT)
        return fd_take(&fd);

    size_t len = leaf_existing_len(top_fd, path);

    fd = open_start(top_fd, path, len);
    for (const char *at = len > 0 ? path + len + 1 : path; fd >= 0 && at < *name;) {
        AUTO_FREE char *next = alloc_substring(at, strcspn(at, "/"));
        AUTO_CLOSE int above_fd = fd_take(&fd);

        if (mkdirat(above_fd, next, 0755) == 0 || errno == EEXIST)
            fd = beneath_open(above_fd, next, O_PATH | O_DIRECTORY);
        at += strlen(next) + 1;
    }
    return fd_take(&fd);
}

void leaf_remove_parents(int top_fd, const char *path, size_t kept_len)
{
    for (size_t len = strlen(path); (len = parent_len(path, len)) > kept_len;) {
        AUTO_FREE char *directory = alloc_substring(path, len);
        const char *name;
        AUTO_CLOSE int fd = leaf_open_parent(top_fd, directory, &name);

        if ((fd < 0 || unlinkat(fd, name, AT_REMOVEDIR) < 0) && errno != ENOENT)
            return;
    }
}

bool leaf_open(struct leaf *leaf, int top_fd, const char *path)
{
    const char *name = path;
    bool is_deep = top_fd >= 0 && strchr(path, '/');
    AUTO_CLOSE int parent_fd = is_deep ? leaf_open_parent(top_fd, path, &name) : -1;
    int fd = is_deep ? parent_fd : top_fd;

    if (top_fd < 0)
        return true;
    if (fd < 0 || fstatat(fd, name, &leaf->info, AT_SYMLINK_NOFOLLOW) < 0) {
        leaf_close(leaf);
        return beneath_was_absent(errno);
    }
    if (S_ISLNK(leaf->info.st_mode))
        return (leaf->target = beneath_read_link(fd, name)) != NULL;
    if (!S_ISREG(leaf->info.st_mode))
        return true;
    if (!opened_open(&leaf->file, fd, name, S_IFREG, S_IRUSR))
        return false;
    leaf->info = leaf->file.info;
    return true;
}

/* Where the hole at `at` ends, or `size`. */
static off_t skip_hole(int fd, off_t at, off_t size)
{
    off_t data = lseek(fd, at, SEEK_DATA);

    return data >= 0 ? MIN(data, size) : errno == ENXIO ? size : at;
}

static bool compare_bytes(int one, int other, off_t size, bool *are_alike)
{
    AUTO_FREE char *pieces = alloc_resize(NULL, 2, COMPARED_BYTES);

    *are_alike = true;
    for (off_t at = 0; *are_alike && at < size;) {
        ssize_t len = pread(one, pieces, COMPARED_BYTES, at);
        ssize_t other_len = pread(other, pieces + COMPARED_BYTES, COMPARED_BYTES, at);

        if (len < 0 || other_len < 0)
            return false;
        *are_alike = len > 0 && len == other_len &&
                     memcmp(pieces, pieces + COMPARED_BYTES, (size_t)len) == 0;
        if ((at += len) < size)
            at = MIN(skip_hole(one, at, size), skip_hole(other, at, size));
    }
    return true;
}

bool leaf_compare(const struct leaf *one, const struct leaf *other, bool *are_alike)
{
    const struct stat *a = &one->info;
    const struct stat *b = &other->info;

    if (one->target && other->target)
        *are_alike = strcmp(one->target, other->target) == 0;
    else if (!S_ISREG(a->st_mode) || !S_ISREG(b->st_mode))
        *are_alike = !leaf_has_content(a) && !leaf_has_content(b);
    else if (a->st_size != b->st_size || ((a->st_mode ^ b->st_mode) & S_IXUSR))
        *are_alike = false;
    else
        return compare_bytes(one->file.fd, other->file.fd, a->st_size, are_alike);
    return true;
}

/* The first way shares blocks where the file system can. */
static ssize_t copy_piece(int from, int to, off_t at, size_t len)
{
    ssize_t copied = copy_file_range(from, &(off_t){at}, to, &(off_t){at}, len, 0);

    if (copied >= 0 || errno == ENOSPC || errno == EDQUOT || errno == EIO)
        return copied;
    return lseek(to, at, SEEK_SET) < 0 ? -1 : sendfile(to, from, &at, len);
}

static bool copy_bytes(int from, int to, off_t size)
{
    for (off_t at = 0; at < size && (at = skip_hole(from, at, size)) < size;) {
        off_t hole = lseek(from, at, SEEK_HOLE);
        ssize_t copied =
            copy_piece(from, to, at, (size_t)((hole > at ? MIN(hole, size) : size) - at));

        if (copied == 0)
            errno = EBUSY; /* it has been cut short meanwhile */
        if (copied <= 0)
            return false;
        at += copied;
    }
    return ftruncate(to, size) == 0;
}

bool leaf_copy(const struct leaf *leaf, int directory_fd, const char *name, mode_t mode)
{
    if (leaf->target)
        return symlinkat(leaf->target, directory_fd, name) == 0;

    AUTO_CLOSE int fd = openat(directory_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    /* Some file systems have no modes, and refuse to change one. */
    return fd >= 0 && copy_bytes(leaf->file.fd, fd, leaf->info.st_size) &&
           (fchmod(fd, mode & ACCESSPERMS) == 0 || errno == EPERM);
}
