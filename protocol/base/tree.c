#include "protocol/base/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/uuid.h"

/* Recursion would need a descriptor per level, and a kernel can nest directories without end. So
 * the tree is flattened instead: each directory is emptied by moving its subdirectories to the
 * top, where a later pass finds them. */

static void close_listing(DIR **listing)
{
    if (*listing)
        closedir(*listing);
}

/* If this fails and the mode mattered, the next step fails too, so callers need not check. */
static bool unlock(int parent_fd, const char *name)
{
    return fchmodat(parent_fd, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) == 0;
}

/* What is mounted within a tree is no part of it. */
static DIR *open_listing(int parent_fd, const char *name)
{
    struct open_how how = {.flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = strchr(name, '/') ? 0 : RESOLVE_NO_XDEV};

    unlock(parent_fd, name);

    AUTO_CLOSE int fd = (int)syscall(SYS_openat2, parent_fd, name, &how, sizeof(how));
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (listing)
        fd_take(&fd);
    return listing;
}

static const char *next_name(DIR *listing)
{
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    }
    return NULL;
}

/* False, with EISDIR, for a directory. */
static bool remove_file(int parent_fd, const char *name)
{
    return unlinkat(parent_fd, name, 0) == 0 || errno == ENOENT;
}

static bool is_in_time(int64_t deadline_ms)
{
    errno = ETIMEDOUT;
    return clock_now_ms() <= deadline_ms;
}

static bool dissolve(int top_fd, const char *name, int64_t deadline_ms)
{
    CLEANUP(close_listing) DIR *listing = open_listing(top_fd, name);

    if (!listing)
        return false;
    for (const char *child; (child = next_name(listing));) {
        if (!is_in_time(deadline_ms))
            return false;
        if (remove_file(dirfd(listing), child))
            continue;
        if (errno != EISDIR)
            return false;
        unlock(dirfd(listing), child);
        if (renameat(dirfd(listing), child, top_fd, uuid_new().text) < 0)
            return false;
    }
    return unlinkat(top_fd, name, AT_REMOVEDIR) == 0;
}

static bool empty(DIR *top, int64_t deadline_ms)
{
    for (bool found = true; found; rewinddir(top)) {
        found = false;
        for (const char *name; (name = next_name(top)); found = true) {
            if (!is_in_time(deadline_ms))
                return false;
            if (!remove_file(dirfd(top), name) &&
                (errno != EISDIR || !dissolve(dirfd(top), name, deadline_ms)))
                return false;
        }
    }
    return true;
}

bool tree_remove(int directory_fd, const char *name, struct error *err)
{
    return tree_remove_until(directory_fd, name, INT64_MAX, err);
}

bool tree_remove_until(int directory_fd, const char *name, int64_t deadline_ms, struct error *err)
{
    if (remove_file(directory_fd, name))
        return true;

    CLEANUP(close_listing) DIR *top = errno == EISDIR ? open_listing(directory_fd, name) : NULL;
    if (!top || !empty(top, deadline_ms) || unlinkat(directory_fd, name, AT_REMOVEDIR) < 0)
        return error_errno(err, "remove %s", name);
    return true;
}

bool tree_empty(const char *path, struct error *err)
{
    CLEANUP(close_listing) DIR *top = open_listing(AT_FDCWD, path);

    return (top && empty(top, INT64_MAX)) || error_errno(err, "empty %s", path);
}
