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
#include "sessions/workspace/acting.h"
#include "sessions/workspace/beneath.h"

/* Linux is given one name at a time and never follows a link for us. Links are read and resolved
 * here, because an absolute one means something else in the jail than on the host. */

enum {
    MAX_LINKS = 40
};

struct walk {
    const struct reach *reach;
    struct place *place;

    /* The path of place->parent_fd in the jail, which holds no links. It is empty for the root.
     * On the way between the home and a mount there is no descriptor. */
    struct buffer behind;
    char *ahead;
    size_t at; /* within `ahead` */
    int links;
    const struct jail_mount *in_the_way; /* of PLACE_TAKE_AWAY */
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
    {ENOTCONN, ERROR_CONFLICT,
     "is outside the workspace, and the session's jail is not running or holds a virtual machine"},
    {EOPNOTSUPP, ERROR_UNSUPPORTED, "is on a file system that cannot do this"},
    {EROFS, ERROR_FORBIDDEN, "is in a mount that is read-only"},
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

/* The innermost that shows `path`, or NULL. One that is above the home is hidden by it. */
static const struct jail_mount *mount_of(const struct jail_mounts *mounts, const char *path)
{
    size_t best_len = path_beneath(JAIL_HOME, path) ? strlen(JAIL_HOME) : 0;
    const struct jail_mount *best = NULL;

    for (size_t i = 0; i < mounts->count; i++) {
        const struct jail_mount *mount = &mounts->items[i];

        if (strlen(mount->jail) >= best_len &&
            (system_is(mount) ? path[0] == '/' : path_beneath(mount->jail, path) != NULL)) {
            best = mount;
            best_len = strlen(mount->jail);
        }
    }
    return best;
}

char *place_clean_path(const char *path, const struct jail_mounts *mounts, struct error *err)
{
    const char *in_home = path[0] == '/' ? path_beneath(JAIL_HOME, path) : home_skip_tilde(path);
    const char *given = in_home ?: mount_of(mounts, path) ? path : NULL;
    AUTO_STRINGS struct string_list names = {0};
    AUTO_BUFFER struct buffer clean = {0};

    if (!given || strlen(given) >= PATH_MAX) {
        errno = given ? ENAMETOOLONG : EXDEV;
        place_explain(err, path);
        return NULL;
    }
    string_list_split(&names, given, '/');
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
            buffer_format(&clean, "%s%s", clean.len > 0 || !in_home ? "/" : "", names.items[i]);
    }
    return alloc_string(clean.len == 0 && !in_home ? "/" : buffer_bytes(&clean).data);
}

bool place_give_to_owner(const struct reach *reach, const struct place *place, int fd)
{
    struct stat home;

    return geteuid() != 0 || place->mount ||
           (fstat(reach->home_fd, &home) == 0 &&
            fchownat(fd, "", home.st_uid, home.st_gid, AT_EMPTY_PATH) == 0);
}

int place_open_name(const struct place *place, int flags)
{
    return (system_is(place->mount) ? system_open : beneath_open)(place->parent_fd, place->name,
                                                                  flags);
}

bool place_make_directory(const struct reach *reach, const struct place *place)
{
    if (mkdirat(place->parent_fd, place->name, 0755) < 0)
        return false;

    AUTO_CLOSE int fd = beneath_open(place->parent_fd, place->name, O_PATH | O_DIRECTORY);

    return fd >= 0 && place_give_to_owner(reach, place, fd);
}

/* The steps of a walk report failure in errno. */

static bool refuse(int errnum)
{
    errno = errnum;
    return false;
}

bool place_is_read_only(const struct place *place)
{
    return place->mount && place->mount->kind != JAIL_MOUNT_READ_WRITE &&
           !jail_mount_is_ours(place->mount);
}

/* One that is at `path` or beneath it, or NULL. */
static const struct jail_mount *mount_within(const struct jail_mounts *mounts, const char *path)
{
    for (size_t i = 0; i < mounts->count; i++) {
        if (!system_is(&mounts->items[i]) && path_beneath(path, mounts->items[i].jail))
            return &mounts->items[i];
    }
    return NULL;
}

/* A mounted file is reached by way of its folder on the host, of which nothing else is used. */
static bool enter_mounted_file(struct walk *walk, const struct stat *top)
{
    struct place *place = walk->place;
    AUTO_FREE char *folder = path_parent(place->mount->host);

    if (strcmp(walk->behind.data, place->mount->jail) != 0 || walk->ahead[walk->at] != '\0')
        return refuse(ENOTDIR);
    snprintf(place->name, sizeof(place->name), "%s", strrchr(place->mount->host, '/') + 1);
    place->is_mounted_file = true;
    place->parent_fd = beneath_open_real(folder, O_PATH | O_DIRECTORY);
    return place->parent_fd >= 0 && acting_begin(top);
}

static bool enter_mount(struct walk *walk)
{
    struct place *place = walk->place;
    const char *rest = path_beneath(place->mount->jail, walk->behind.data);
    struct stat top;

    AUTO_CLOSE int top_fd = beneath_open_real(place->mount->host, O_PATH);
    if (top_fd < 0 || fstat(top_fd, &top) < 0)
        return false;
    if (!S_ISDIR(top.st_mode))
        return enter_mounted_file(walk, &top);
    if (acting_begin(&top))
        place->parent_fd = beneath_open(top_fd, rest + strspn(rest, "/"), O_PATH | O_DIRECTORY);
    return place->parent_fd >= 0;
}

static bool enter_system(struct walk *walk, const char *path)
{
    const struct reach *reach = walk->reach;
    uid_t id = reach->system.host_id;

    if (reach->root_fd < 0)
        return refuse(ENOTCONN);
    if (acting_begin(&(struct stat){.st_uid = id, .st_gid = id}))
        walk->place->parent_fd = system_open(reach->root_fd, path + 1, O_PATH | O_DIRECTORY);
    return walk->place->parent_fd >= 0;
}

static bool is_on_the_way(const struct jail_mounts *mounts, const char *path)
{
    return path_beneath(path, JAIL_HOME) || mount_within(mounts, path);
}

/* Opens `behind` afresh, from the top of the mount or the workspace that shows it. */
static bool arrive(struct walk *walk)
{
    const struct jail_mounts *mounts = &walk->reach->mounts;
    const char *path = walk->behind.len > 0 ? walk->behind.data : "/";
    const char *in_home = path_beneath(JAIL_HOME, path);
    struct place *place = walk->place;

    acting_end();
    fd_close(&place->parent_fd);
    place->mount = mount_of(mounts, path);

    /* The home and the mounts are in reach while there is no jail, too. */
    if (system_is(place->mount) && walk->reach->root_fd < 0 && is_on_the_way(mounts, path))
        place->mount = NULL;
    if (place->mount)
        return system_is(place->mount) ? enter_system(walk, path) : enter_mount(walk);
    if (!in_home)
        return is_on_the_way(mounts, path) || refuse(EXDEV);
    place->parent_fd =
        beneath_open(walk->reach->home_fd, in_home + strspn(in_home, "/"), O_PATH | O_DIRECTORY);
    return place->parent_fd >= 0;
}

static bool go_back(struct walk *walk, size_t len)
{
    if (len < walk->behind.len)
        walk->behind.data[walk->behind.len = len] = '\0';
    return arrive(walk);
}

static bool go_up(struct walk *walk)
{
    const char *slash = strrchr(buffer_bytes(&walk->behind).data, '/');

    return go_back(walk, slash ? (size_t)(slash - walk->behind.data) : 0);
}

static bool note_name(struct walk *walk)
{
    buffer_format(&walk->behind, "/%s", walk->place->name);
    return walk->behind.len < PATH_MAX || refuse(ENAMETOOLONG);
}

static bool may_change(const struct walk *walk, unsigned flags)
{
    const struct place *place = walk->place;

    if (!system_is(place->mount))
        return !place_is_read_only(place) || refuse(EROFS);
    return system_may_change(walk->reach->root_fd, walk->behind.len > 0 ? walk->behind.data : "/",
                             place->parent_fd, place->name, flags & PLACE_TAKE_AWAY);
}

static bool go_down(struct walk *walk, unsigned flags)
{
    struct place *place = walk->place;
    int fd = place_open_name(place, O_PATH | O_DIRECTORY);
    bool is_wanted = fd < 0 && errno == ENOENT && (flags & PLACE_MAKE_PARENTS);

    if (is_wanted && !may_change(walk, 0))
        return false;
    if (is_wanted && (place_make_directory(walk->reach, place) || errno == EEXIST))
        fd = beneath_open(place->parent_fd, place->name, O_PATH | O_DIRECTORY);
    if (fd < 0)
        return false;
    fd_close(&place->parent_fd);
    place->parent_fd = fd;
    return note_name(walk);
}

static bool follow(struct walk *walk, const char *target)
{
    if (++walk->links > MAX_LINKS)
        return refuse(ELOOP);

    AUTO_FREE char *before = walk->ahead;

    walk->ahead = alloc_format("%s/%s", target, before + walk->at);
    walk->at = strspn(walk->ahead, "/");
    if (strlen(walk->ahead) > (size_t)2 * PATH_MAX)
        return refuse(ENAMETOOLONG);
    return target[0] != '/' || go_back(walk, 0);
}

static bool take_name(struct walk *walk)
{
    const char *start = walk->ahead + walk->at;
    size_t len = strcspn(start, "/");

    walk->at += len + strspn(start + len, "/");
    snprintf(walk->place->name, sizeof(walk->place->name), "%.*s", (int)len, start);
    return len <= NAME_MAX || refuse(ENAMETOOLONG);
}

/* Whether the next name is not to be looked up in the present directory: it is the top of the home
 * or of a mount, or else on the way to one. */
static bool is_crossing(const struct walk *walk, const char *next)
{
    const struct jail_mount *mount = mount_of(&walk->reach->mounts, next);

    return walk->place->parent_fd < 0 || mount != walk->place->mount ||
           strcmp(next, JAIL_HOME) == 0;
}

static bool travel(struct walk *walk, unsigned flags)
{
    struct place *place = walk->place;

    while (walk->ahead[walk->at] != '\0') {
        char target[PATH_MAX] = {0};
        bool has_moved = true;

        if (!take_name(walk))
            return false;
        if (strcmp(place->name, ".") == 0)
            continue;

        bool is_last = walk->ahead[walk->at] == '\0';
        AUTO_FREE char *next = alloc_format("%s/%s", buffer_bytes(&walk->behind).data, place->name);

        if (is_last && (flags & PLACE_TAKE_AWAY) &&
            (walk->in_the_way = mount_within(&walk->reach->mounts, next)))
            return false;
        if (strcmp(place->name, "..") == 0)
            has_moved = go_up(walk);
        else if (is_crossing(walk, next))
            has_moved = note_name(walk) && arrive(walk);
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
    if (!place->is_mounted_file)
        snprintf(place->name, sizeof(place->name), ".");
    return place->parent_fd >= 0 || refuse(EXDEV);
}

static void note_path(const struct walk *walk)
{
    struct place *place = walk->place;
    AUTO_FREE char *path = path_resolve(walk->behind.len > 0 ? walk->behind.data : "/",
                                        place->is_mounted_file ? "." : place->name);

    snprintf(place->path, sizeof(place->path), "%s", path);
}

bool place_find(const struct reach *reach, const char *path, unsigned flags, struct place *place,
                struct error *err)
{
    struct walk walk = {
        .reach = reach, .place = place, .ahead = alloc_string(path), .at = strspn(path, "/")};

    buffer_add(&walk.behind, path[0] == '/' ? "" : JAIL_HOME);
    place->is_mounted_file = false;

    bool found = arrive(&walk) && travel(&walk, flags);

    /* To someone who only looks, a path through a file is one more path that is not there. */
    if (!found && errno == ENOTDIR && !(flags & PLACE_MAKE_PARENTS))
        errno = ENOENT;

    int errnum = errno;

    if ((found || errnum == ENOENT) && (flags & PLACE_CHANGE) && !may_change(&walk, flags))
        found = false;
    else
        errno = errnum;
    if (found)
        note_path(&walk);
    if (walk.in_the_way)
        error_set(err, ERROR_FORBIDDEN,
                  "%.512s is shared from the host, so it cannot be moved, replaced or deleted",
                  walk.in_the_way->jail);
    else if (!found)
        place_explain(err, path);
    buffer_clear(&walk.behind);
    alloc_release(&walk.ahead);
    return found;
}

int place_open(const struct reach *reach, const char *path, struct stat *status, struct error *err)
{
    AUTO_PLACE(place);

    if (!place_find(reach, path, PLACE_FOLLOW, &place, err))
        return -1;

    AUTO_CLOSE int fd = place_open_name(&place, O_PATH);

    if (fd >= 0 && fstat(fd, status) == 0)
        return fd_take(&fd);
    place_explain(err, path);
    return -1;
}

int place_open_file(const struct reach *reach, const char *path, struct stat *status,
                    struct error *err)
{
    AUTO_CLOSE int found = place_open(reach, path, status, err);

    if (found < 0)
        return -1;
    if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode)) {
        error_set(err, ERROR_CONFLICT, "\"%.512s\" is not a regular file", path);
        return -1;
    }
    errno = EISDIR;

    /* Without O_NONBLOCK, a lease that a kernel holds on the file would stall the thread. */
    int fd = S_ISDIR(status->st_mode)
                 ? -1
                 : open(beneath_name_of(found).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        place_explain(err, path);
    return fd;
}

bool place_rename(int from_fd, const char *from_name, const struct place *to, bool overwrites)
{
    struct stat status;

    if (!overwrites) {
        if (renameat2(from_fd, from_name, to->parent_fd, to->name, RENAME_NOREPLACE) == 0)
            return true;
        if (errno != EINVAL)
            return false;

        /* Network file systems lack the flag. */
        if (fstatat(to->parent_fd, to->name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
            errno = EEXIST;
            return false;
        }
    }
    return renameat(from_fd, from_name, to->parent_fd, to->name) == 0;
}

void place_sync(const struct place *place)
{
    AUTO_CLOSE int fd = beneath_open(place->parent_fd, "", O_RDONLY | O_DIRECTORY);

    if (fd >= 0)
        fsync(fd);
}
