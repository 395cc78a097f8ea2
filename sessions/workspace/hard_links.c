#include "sessions/workspace/hard_links.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/string_list.h"
#include "protocol/base/tree.h"
#include "sessions/workspace/opened.h"

#define MAX_BYTES (128 * MIB) /* some 600,000 files with paths of 150 bytes */

struct first_name {
    struct file_identity identity;
    char path[];
};

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct file_identity));
}

bool hard_links_identify(int directory_fd, const char *name, struct file_identity *identity)
{
    struct statx info = {0};

    if (statx(directory_fd, name, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &info) < 0)
        return false;
    *identity = (struct file_identity){makedev(info.stx_dev_major, info.stx_dev_minor),
                                       info.stx_ino, info.stx_btime.tv_sec, info.stx_btime.tv_nsec};
    return true;
}

const char *hard_links_find(const struct hard_links *links, const struct file_identity *identity)
{
    struct first_name *const *found = tfind(identity, &links->tree, compare);

    return found ? (*found)->path : NULL;
}

bool hard_links_add(struct hard_links *links, const struct file_identity *identity,
                    const char *path, struct error *err)
{
    size_t path_bytes = strlen(path) + 1;

    links->bytes += sizeof(struct first_name) + path_bytes + 4 * sizeof(void *);
    if (links->bytes > MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "the names of hard links take over %zu MiB",
                         MAX_BYTES / MIB);

    struct first_name *first = alloc_zeroed(sizeof(*first) + path_bytes);
    first->identity = *identity;
    memcpy(first->path, path, path_bytes);
    alloc_check(tsearch(first, &links->tree, compare));
    return true;
}

static bool link_as(int from, const char *old_name, int to, const char *name, struct error *err)
{
    struct stat wanted, present;

    if (linkat(from, old_name, to, name, 0) == 0)
        return true;
    if (errno != EEXIST || fstatat(from, old_name, &wanted, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "link it");
    if (fstatat(to, name, &present, AT_SYMLINK_NOFOLLOW) == 0 && present.st_ino == wanted.st_ino)
        return true;
    return tree_remove(to, name, err) &&
           (linkat(from, old_name, to, name, 0) == 0 || error_errno(err, "link it"));
}

/* One name at a time, since the path may be longer than Linux takes, or lead through a directory
 * that is closed. */
bool hard_links_join(int top_fd, const char *path, int directory_fd, const char *name,
                     struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};
    AUTO_OPENED(parent);

    string_list_split(&names, path, '/');
    for (size_t i = 0; i + 1 < names.count; i++) {
        struct opened next;

        if (!opened_open(&next, i == 0 ? top_fd : parent.fd, names.items[i], S_IFDIR,
                         S_IRUSR | S_IXUSR))
            return error_errno(err, "find its other name");
        opened_close(&parent);
        parent = next;
    }
    return link_as(names.count == 1 ? top_fd : parent.fd, names.items[names.count - 1],
                   directory_fd, name, err);
}

void hard_links_clear(struct hard_links *links)
{
    tdestroy(links->tree, free);
    *links = (struct hard_links){0};
}
