#include "sessions/workspace/place.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/fd.h"
#include "protocol/base/path.h"
#include "protocol/base/string_list.h"
#include "protocol/ipc/jail_plan.h"
#include "sessions/policy/public.h"
#include "sessions/workspace/beneath.h"

/* Linux is given one name at a time and never follows a link for us. Links are read and resolved
 * here, because an absolute one means something else in the jail than on the host. */

enum {
    MAX_LINKS = 40
};

struct walk {
    int root_fd;
    struct place *place;
    struct buffer behind; /* the path of place->parent_fd, which holds no links */
    char *ahead;
    size_t at; /* within `ahead` */
    int links;
    const struct string_list *mounts; /* at which to stop, or NULL */
    const char *mount;                /* the one that it met */
};

static const struct {
    int errnum;
    enum error_kind kind;
    const char *text;
} explanations[] = {
    {ENOENT, ERROR_NOT_FOUND, "does not exist"},
    {ENOTDIR, ERROR_CONFLICT, "needs a directory where there is a file"},
    {EISDIR, ERROR_CONFLICT, "is a directory"},
    {EEXIST, ERROR_CONFLICT, "already exists"},
    {ENOTEMPTY, ERROR_CONFLICT, "is a directory that is not empty"},
    {ELOOP, ERROR_CONFLICT, "leads through too many links"},
    {EBUSY, ERROR_CONFLICT, "is in use"},
    {EAGAIN, ERROR_CONFLICT, "is in use"},
    {EMLINK, ERROR_CONFLICT, "is in a directory that can hold no more"},
    {EXDEV, ERROR_FORBIDDEN, "leads out of the workspace"},
    {EACCES, ERROR_FORBIDDEN, "has permissions that forbid this"},
    {EPERM, ERROR_FORBIDDEN, "has permissions that forbid this"},
    {ENAMETOOLONG, ERROR_INVALID, "is too long a path"},
    {EFBIG, ERROR_TOO_LARGE, "is too large for the file system"},
    {ENOSPC, ERROR_NO_SPACE, "does not fit: the disk is full"},
    {EDQUOT, ERROR_NO_SPACE, "does not fit: the workspace is at its limit (disk_mb)"},
};

bool place_explain(struct error *err, const char *path)
{
    int errnum = errno;

    for (size_t i = 0; i < ARRAY_LEN(explanations); i++) {
        if (explanations[i].errnum != errnum)
            continue;
        error_set(err, explanations[i].kind, "\"%.512s\" %s", path, explanations[i].text);
        err->errnum = errnum;
        return false;
    }
    return error_errno(err, "\"%.512s\"", path);
}

void place_clear(struct place *place)
{
    fd_close(&place->parent_fd);
}

char *place_clean_path(const char *path, struct error *err)
{
    const char *relative = path[0] == '/' ? path_beneath(JAIL_HOME, path) : home_skip_tilde(path);
    AUTO_STRINGS struct string_list names = {0};
    AUTO_BUFFER struct buffer clean = {0};

    if (!relative || strlen(relative) >= PATH_MAX) {
        errno = relative ? ENAMETOOLONG : EXDEV;
        place_explain(err, path);
        return NULL;
    }
    string_list_split(&names, relative, '/');
    for (size_t i = 0; i < names.count; i++) {
        if (strcmp(names.items[i], "..") == 0) {
            error_set(err, ERROR_INVALID, "a path cannot hold \"..\"");
            return NULL;
        }
        if (strlen(names.items[i]) > NAME_MAX) {
            error_set(err, ERROR_INVALID, "a name cannot be longer than %d bytes", NAME_MAX);
            return NULL;
        }
        if (strcmp(names.items[i], ".") != 0)
            buffer_format(&clean, "%s%s", clean.len > 0 ? "/" : "", names.items[i]);
    }
    return alloc_string(buffer_bytes(&clean).data);
}

bool place_give_to_owner(int root_fd, int fd)
{
    struct stat root;

    return geteuid() != 0 || (fstat(root_fd, &root) == 0 &&
                              fchownat(fd, "", root.st_uid, root.st_gid, AT_EMPTY_PATH) == 0);
}

bool place_make_directory(int root_fd, const struct place *place)
{
    if (mkdirat(place->parent_fd, place->name, 0755) < 0)
        return false;

    AUTO_CLOSE int fd = beneath_open(place->parent_fd, place->name, O_PATH | O_DIRECTORY);

    return fd >= 0 && place_give_to_owner(root_fd, fd);
}

/* The steps of a walk report failure in errno. */

static bool refuse(int errnum)
{
    errno = errnum;
    return false;
}

/* Starts again from the root, and goes as far as the first `len` bytes of the way so far. */
static bool go_back(struct walk *walk, size_t len)
{
    if (len < walk->behind.len)
        walk->behind.data[walk->behind.len = len] = '\0';
    fd_close(&walk->place->parent_fd);
    walk->place->parent_fd =
        beneath_open(walk->root_fd, buffer_bytes(&walk->behind).data, O_PATH | O_DIRECTORY);
    return walk->place->parent_fd >= 0;
}

static bool go_up(struct walk *walk)
{
    if (walk->behind.len == 0)
        return refuse(EXDEV);

    const char *slash = strrchr(walk->behind.data, '/');

    return go_back(walk, slash ? (size_t)(slash - walk->behind.data) : 0);
}

static bool go_down(struct walk *walk, unsigned flags)
{
    struct place *place = walk->place;
    int fd = beneath_open(place->parent_fd, place->name, O_PATH | O_DIRECTORY);

    if (fd < 0 && errno == ENOENT && (flags & PLACE_MAKE_PARENTS) &&
        (place_make_directory(walk->root_fd, place) || errno == EEXIST))
        fd = beneath_open(place->parent_fd, place->name, O_PATH | O_DIRECTORY);
    if (fd < 0)
        return false;
    fd_close(&place->parent_fd);
    place->parent_fd = fd;
    buffer_format(&walk->behind, "%s%s", walk->behind.len > 0 ? "/" : "", place->name);
    return walk->behind.len < PATH_MAX || refuse(ENAMETOOLONG);
}

static bool follow(struct walk *walk, const char *target)
{
    const char *relative = target[0] == '/' ? path_beneath(JAIL_HOME, target) : target;

    if (!relative)
        return refuse(EXDEV);
    if (++walk->links > MAX_LINKS)
        return refuse(ELOOP);

    AUTO_FREE char *before = walk->ahead;

    walk->ahead = alloc_format("%s/%s", relative, before + walk->at);
    walk->at = strspn(walk->ahead, "/");
    if (strlen(walk->ahead) > (size_t)2 * PATH_MAX)
        return refuse(ENAMETOOLONG);
    return relative == target || go_back(walk, 0);
}

static bool take_name(struct walk *walk)
{
    const char *start = walk->ahead + walk->at;
    size_t len = strcspn(start, "/");

    walk->at += len + strspn(start + len, "/");
    snprintf(walk->place->name, sizeof(walk->place->name), "%.*s", (int)len, start);
    return len <= NAME_MAX || refuse(ENAMETOOLONG);
}

static bool meets_mount(struct walk *walk, bool or_one_beneath)
{
    if (!walk->mounts)
        return false;

    AUTO_FREE char *path = beneath_join(buffer_bytes(&walk->behind).data, walk->place->name);

    for (size_t i = 0; i < walk->mounts->count && !walk->mount; i++) {
        const char *rest = path_beneath(path, walk->mounts->items[i]);

        if (rest && (rest[0] == '\0' || or_one_beneath))
            walk->mount = walk->mounts->items[i];
    }
    return walk->mount != NULL;
}

static bool travel(struct walk *walk, unsigned flags)
{
    struct place *place = walk->place;

    while (walk->ahead[walk->at] != '\0') {
        char target[PATH_MAX] = {0};
        bool has_moved = true;

        if (!take_name(walk))
            return false;

        bool is_last = walk->ahead[walk->at] == '\0';

        if (strcmp(place->name, ".") == 0)
            continue;
        if (meets_mount(walk, is_last && (flags & PLACE_TAKE_AWAY)))
            return refuse(EXDEV);
        if (strcmp(place->name, "..") == 0)
            has_moved = go_up(walk);
        else if ((!is_last || (flags & PLACE_FOLLOW)) &&
                 readlinkat(place->parent_fd, place->name, target, sizeof(target) - 1) > 0)
            has_moved = follow(walk, target);
        else if (is_last)
            return true;
        else
            has_moved = go_down(walk, flags);
        if (!has_moved)
            return false;
    }
    snprintf(place->name, sizeof(place->name), ".");
    return true;
}

bool place_find(int root_fd, const char *path, unsigned flags, struct place *place,
                struct error *err)
{
    struct walk walk = {.root_fd = root_fd, .place = place, .ahead = alloc_string(path)};
    bool found = go_back(&walk, 0) && travel(&walk, flags);

    /* To someone who only looks, a path through a file is one more path that is not there. */
    if (!found && errno == ENOTDIR && !(flags & PLACE_MAKE_PARENTS))
        errno = ENOENT;
    if (!found)
        place_explain(err, path);
    buffer_clear(&walk.behind);
    alloc_release(&walk.ahead);
    return found;
}

bool place_check_unmounted(int root_fd, const char *path, unsigned flags,
                           const struct string_list *mounts, struct error *err)
{
    if (mounts->count == 0)
        return true;

    AUTO_PLACE(place);
    struct walk walk = {
        .root_fd = root_fd, .place = &place, .ahead = alloc_string(path), .mounts = mounts};

    if (go_back(&walk, 0))
        travel(&walk, flags);
    buffer_clear(&walk.behind);
    alloc_release(&walk.ahead);
    return !walk.mount ||
           error_set(err, ERROR_FORBIDDEN,
                     JAIL_HOME "/%.512s is shared from the host, and is no part of the workspace; "
                               "reach it with code or a command",
                     walk.mount);
}

int place_open(int root_fd, const char *path, struct stat *status, struct error *err)
{
    AUTO_PLACE(place);

    if (!place_find(root_fd, path, PLACE_FOLLOW, &place, err))
        return -1;

    AUTO_CLOSE int fd = beneath_open(place.parent_fd, place.name, O_PATH);

    if (fd >= 0 && fstat(fd, status) == 0)
        return fd_take(&fd);
    place_explain(err, path);
    return -1;
}

void place_sync(const struct place *place)
{
    AUTO_CLOSE int fd = beneath_open(place->parent_fd, "", O_RDONLY | O_DIRECTORY);

    if (fd >= 0)
        fsync(fd);
}
