#include "sessions/workspace/project/host_update.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/uuid.h"
#include "sessions/workspace/acting.h"
#include "sessions/workspace/attributes.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/place.h"
#include "sessions/workspace/project/leaf.h"
#include "sessions/workspace/project/names.h"

enum {
    MAX_NAMED_CONFLICTS = 5,
    MAX_SEPARATE_SYNCS = 256, /* with more changes, it is quicker to sync the file system */
};

struct step {
    bool is_needed;
    bool is_done;
    struct stat seen; /* on the host, when it was checked */
    struct stat staged;
};

static bool explain(const struct host_update *update, const char *path, struct error *err)
{
    int errnum = errno;
    AUTO_FREE char *shown = beneath_join(update->jail, path);

    errno = errnum;
    if (errnum == EXDEV)
        return error_set(err, ERROR_CONFLICT, "\"%.512s\" is on another file system on the host",
                         shown);
    return place_explain(err, shown);
}

static bool is_deleted(const struct host_update *update, const char *path)
{
    const struct change *change = change_list_find(update->changes, path);

    return change && change->kind == CHANGE_DELETED;
}

static bool is_no_cache(const char *path, const char *name, bool is_directory, const void *context)
{
    return !is_directory || !name_is_cache(name);
}

/* Whether a directory may give way to a file. */
static bool will_be_empty(const struct host_update *update, const char *path)
{
    AUTO_CLOSE int fd = beneath_open(update->host_fd, path, O_PATH | O_DIRECTORY);
    struct comparison all = {.is_wanted = is_no_cache, .max_count = update->changes->count};
    AUTO_CHANGE_LIST struct change_list within = {0};
    bool is_empty = fd >= 0 && comparison_run(&all, -1, fd, &within, &(struct error){0});

    for (size_t i = 0; is_empty && i < within.count; i++) {
        AUTO_FREE char *inner = beneath_join(path, within.items[i].path);

        is_empty = is_deleted(update, inner);
    }
    return is_empty;
}

/* Whether the directories above `path` exist or can be made. A link is in the way, as a file is. */
static bool has_way(const struct host_update *update, const char *path)
{
    size_t len = leaf_existing_len(update->host_fd, path);
    const char *slash = strchr(path + len + 1, '/');

    if (!slash)
        return true;

    AUTO_FREE char *first = alloc_substring(path, (size_t)(slash - path));
    AUTO_CLOSE int fd = beneath_open(update->host_fd, first, O_PATH | O_NOFOLLOW);

    return (fd < 0 && errno == ENOENT) || is_deleted(update, first);
}

static bool has_room(const struct host_update *update, const char *path, const struct stat *seen)
{
    if (S_ISDIR(seen->st_mode))
        return will_be_empty(update, path);
    return seen->st_mode ? leaf_has_content(seen) : has_way(update, path);
}

/* The gateway's own files are closed to the folder's owner, so they are opened first. */
static bool open_wanted(const struct host_update *update, size_t index, struct leaf *wanted)
{
    acting_end();
    return leaf_open(wanted, update->wanted_fd, stage_name_new(index).text);
}

static bool check_step(struct host_update *update, size_t index, bool *is_conflict)
{
    const struct change *change = &update->changes->items[index];
    struct step *step = &update->steps[index];
    bool is_as_wanted, is_as_before;
    AUTO_LEAF(wanted);
    AUTO_LEAF(before);
    AUTO_LEAF(now);

    if (!open_wanted(update, index, &wanted) ||
        !leaf_open(&before, update->base_fd, change->path) || !acting_begin(&update->owner) ||
        !leaf_open(&now, update->host_fd, change->path) ||
        !leaf_compare(&now, &wanted, &is_as_wanted) || !leaf_compare(&now, &before, &is_as_before))
        return false;
    step->seen = now.info;
    step->is_needed = !is_as_wanted;
    *is_conflict = step->is_needed && (!is_as_before || !has_room(update, change->path, &now.info));
    return true;
}

bool host_update_check(struct host_update *update, struct error *err)
{
    AUTO_BUFFER struct buffer names = {0};
    size_t conflicts = 0;

    update->steps = alloc_zeroed((update->changes->count + 1) * sizeof(*update->steps));
    update->stage_fd = update->journal.fd = -1;
    acting_end();
    update->host_fd = beneath_open_real(update->host, O_RDONLY | O_DIRECTORY);
    if (update->host_fd < 0 || fstat(update->host_fd, &update->owner) < 0)
        return error_set(err, ERROR_CONFLICT, "the host's folder for %s cannot be opened: %m",
                         update->jail);
    for (size_t i = 0; i < update->changes->count; i++) {
        const char *path = update->changes->items[i].path;
        bool is_conflict;

        if (!check_step(update, i, &is_conflict))
            return explain(update, path, err);
        if (is_conflict && conflicts++ < MAX_NAMED_CONFLICTS)
            buffer_format(&names, "%s%s/%.150s", names.len > 0 ? ", " : "", update->jail, path);
    }
    if (conflicts > MAX_NAMED_CONFLICTS)
        buffer_format(&names, " and %zu more", conflicts - MAX_NAMED_CONFLICTS);
    return conflicts == 0 ||
           error_set(err, ERROR_CONFLICT,
                     "nothing was applied: the host's copy has changed, or is in the way, for %s",
                     names.data);
}

/* A file that is replaced keeps who may read and write it. */
static mode_t mode_for(const struct stat *wanted, const struct stat *seen)
{
    const mode_t runs = S_IXUSR | S_IXGRP | S_IXOTH;
    mode_t mode = seen->st_mode & ACCESSPERMS;

    if (!S_ISREG(seen->st_mode))
        return wanted->st_mode & 0755;
    if (!((wanted->st_mode ^ mode) & S_IXUSR))
        return mode;
    return wanted->st_mode & S_IXUSR ? mode | S_IXUSR | ((mode >> 2) & runs) : mode & ~runs;
}

/* And its group and access control list, as far as the folder's owner can give those. */
static void inherit_access(const struct host_update *update, const char *path, int fd, mode_t mode)
{
    AUTO_LEAF(old);
    struct stat self = {.st_uid = geteuid()};

    if (!leaf_open(&old, update->host_fd, path) || !S_ISREG(old.info.st_mode))
        return;
    if (fchown(fd, (uid_t)-1, old.info.st_gid) < 0)
        mode &= ~(mode_t)S_IRWXG | (mode << 3);
    fchmod(fd, S_IRUSR | S_IWUSR);
    attributes_copy(&old.file, fd, &self, &(int64_t){0}, &(struct error){0});
    fchmod(fd, mode);
    futimens(fd, NULL);
}

static bool syncs_each(const struct host_update *update)
{
    return update->changes->count <= MAX_SEPARATE_SYNCS;
}

static bool stage_step(struct host_update *update, size_t index)
{
    struct step *step = &update->steps[index];
    struct stage_name name = stage_name_new(index);
    AUTO_LEAF(wanted);

    if (!open_wanted(update, index, &wanted) || !acting_begin(&update->owner))
        return false;

    mode_t mode = mode_for(&wanted.info, &step->seen) | S_IRUSR;
    if (!leaf_copy(&wanted, update->stage_fd, name.text, mode))
        return false;
    if (!wanted.target) {
        AUTO_CLOSE int fd = beneath_open(update->stage_fd, name.text, O_RDONLY | O_NONBLOCK);

        if (fd < 0)
            return false;
        inherit_access(update, update->changes->items[index].path, fd, mode);
        if (syncs_each(update) && fsync(fd) < 0)
            return false;
    }
    return fstatat(update->stage_fd, name.text, &step->staged, AT_SYMLINK_NOFOLLOW) == 0;
}

/* The change that comes at `turn`, of twice as many turns, or NULL. Deletions come first, since a
 * file may give way to a directory of its name. */
static const struct change *change_at(const struct host_update *update, size_t turn, size_t *index)
{
    const struct change_list *changes = update->changes;

    *index = turn < changes->count ? turn : turn - changes->count;

    const struct change *change = &changes->items[*index];
    bool is_due = (change->kind == CHANGE_DELETED) == (turn < changes->count);

    return is_due && update->steps[*index].is_needed ? change : NULL;
}

bool host_update_stage(struct host_update *update, struct error *err)
{
    AUTO_FREE char *stage = alloc_format(NAMES_OWN_PREFIX "%s", uuid_new().text);

    acting_end();
    if (!undo_open(&update->journal, update->wanted_fd, HOST_UPDATE_JOURNAL, update->host, stage,
                   err))
        return false;
    if (!acting_begin(&update->owner) || mkdirat(update->host_fd, stage, 0700) < 0 ||
        (update->stage_fd = beneath_open(update->host_fd, stage, O_RDONLY | O_DIRECTORY)) < 0)
        return explain(update, "", err);
    for (size_t turn = 0, i; turn < 2 * update->changes->count; turn++) {
        const struct change *change = change_at(update, turn, &i);

        if (!change)
            continue;
        if (change->kind != CHANGE_DELETED && !stage_step(update, i))
            return explain(update, change->path, err);
        undo_add(&update->journal, i, change->path, &update->steps[i].staged,
                 leaf_existing_len(update->host_fd, change->path));
    }
    if (!syncs_each(update) && syncfs(update->stage_fd) < 0)
        return explain(update, "", err);
    acting_end();
    return undo_arm(&update->journal, err);
}

/* Its time of change is no guide, since another of its names may have been dealt with. */
static bool is_as_seen(int fd, const char *name, const struct stat *seen)
{
    struct stat now;

    if (fstatat(fd, name, &now, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT && !seen->st_mode;
    return now.st_ino == seen->st_ino && now.st_mode == seen->st_mode &&
           (S_ISDIR(now.st_mode) ||
            (now.st_size == seen->st_size && now.st_mtim.tv_sec == seen->st_mtim.tv_sec &&
             now.st_mtim.tv_nsec == seen->st_mtim.tv_nsec));
}

/* By a second name where that is possible, so that a file that is replaced is never missing. */
static bool set_aside(const struct host_update *update, size_t index, int fd, const char *name)
{
    struct stage_name old = stage_name_old(index);

    return (update->changes->items[index].kind != CHANGE_DELETED &&
            linkat(fd, name, update->stage_fd, old.text, 0) == 0) ||
           renameat(fd, name, update->stage_fd, old.text) == 0;
}

static bool swap_step(struct host_update *update, size_t index, struct error *err)
{
    const struct change *change = &update->changes->items[index];
    const struct stat *seen = &update->steps[index].seen;
    struct place place = {0};
    const char *name;
    AUTO_CLOSE int fd = leaf_make_parent(update->host_fd, change->path, &name);

    if (fd < 0)
        return explain(update, change->path, err);
    if (!is_as_seen(fd, name, seen))
        return error_set(err, ERROR_CONFLICT,
                         "nothing was applied: the host's copy has just changed for %s/%.512s",
                         update->jail, change->path);
    if ((seen->st_mode && !set_aside(update, index, fd, name)) ||
        (change->kind != CHANGE_DELETED &&
         renameat(update->stage_fd, stage_name_new(index).text, fd, name) < 0))
        return explain(update, change->path, err);
    place.parent_fd = fd;
    if (syncs_each(update))
        place_sync(&place);
    return true;
}

bool host_update_swap(struct host_update *update, struct error *err)
{
    if (!acting_begin(&update->owner))
        return explain(update, "", err);
    for (size_t turn = 0, i; turn < 2 * update->changes->count; turn++) {
        if (change_at(update, turn, &i) && !swap_step(update, i, err))
            return false;
    }
    return syncs_each(update) || syncfs(update->stage_fd) == 0 || explain(update, "", err);
}

bool host_update_confirm(struct host_update *update, struct error *err)
{
    acting_end();
    if (!undo_mark_done(&update->journal, err))
        return false;
    for (size_t i = 0; i < update->changes->count; i++)
        update->steps[i].is_done = true;
    return true;
}

static void prune(const struct host_update *update, int kept_fd)
{
    for (size_t i = 0; i < update->changes->count; i++) {
        const struct change *change = &update->changes->items[i];

        if (!update->steps[i].is_done || change->kind != CHANGE_DELETED)
            continue;

        size_t kept_len = leaf_existing_len(kept_fd, change->path);
        if (acting_begin(&update->owner))
            leaf_remove_parents(update->host_fd, change->path, kept_len);
        acting_end();
    }
}

bool host_update_end(struct host_update *update, int kept_fd, struct error *err)
{
    if (!update->steps)
        return true;
    acting_end();
    prune(update, kept_fd);

    bool is_settled = update->journal.fd < 0 || undo_settle(update->journal.fd, false, err);

    undo_close(&update->journal);
    fd_close(&update->stage_fd);
    fd_close(&update->host_fd);
    free(TAKE(update->steps));
    return is_settled;
}
