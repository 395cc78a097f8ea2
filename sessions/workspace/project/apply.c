#include "sessions/workspace/project/apply.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/path.h"
#include "protocol/base/tree.h"
#include "sessions/workspace/acting.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/place.h"
#include "sessions/workspace/project/host_update.h"
#include "sessions/workspace/project/leaf.h"

/* In the state directory. It has a folder for each apply, with one in that for each view. */
#define APPLIES "applies"

/* Beside the views' folders, if there are several: all their journals count as marked done. */
#define ALL_DONE "done"

struct apply {
    const struct state_dir *state;
    const struct survey *survey;
    char *folder;
    size_t count; /* of `updates` so far */
    struct host_update updates[];
};

static bool copy_change(const struct surveyed_view *surveyed, size_t index, int folder_fd,
                        int64_t reserve_bytes)
{
    struct stage_name name = stage_name_new(index);
    struct statvfs disk;
    AUTO_LEAF(leaf);

    if (!leaf_open(&leaf, surveyed->files_fd, surveyed->changes.items[index].path) ||
        fstatvfs(folder_fd, &disk) < 0)
        return false;
    errno = EBUSY;
    if (!leaf_has_content(&leaf.info))
        return false;
    errno = ENOSPC;
    if (disk.f_blocks > 0 &&
        leaf.info.st_blocks * 512 > (int64_t)(disk.f_bavail * disk.f_frsize) - reserve_bytes)
        return false;

    const struct timespec times[] = {leaf.info.st_atim, leaf.info.st_mtim};
    return leaf_copy(&leaf, folder_fd, name.text, leaf.info.st_mode | S_IRUSR) &&
           utimensat(folder_fd, name.text, times, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool prepare_view(struct apply *apply, size_t index, int64_t reserve_bytes,
                         struct error *err)
{
    const struct surveyed_view *surveyed = &apply->survey->items[index];
    AUTO_FREE char *folder = alloc_format("%s/%zu", apply->folder, index);
    struct host_update *update = &apply->updates[index];

    *update = (struct host_update){surveyed->view->host, surveyed->view->jail, &surveyed->changes,
                                   surveyed->base_fd, .wanted_fd = -1};
    apply->count++;
    if (!file_make_directories(folder, 0700, err))
        errno = err->errnum;
    else
        update->wanted_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (update->wanted_fd < 0)
        return place_explain(err, "the apply's copy");
    for (size_t i = 0; i < surveyed->changes.count; i++) {
        const struct change *change = &surveyed->changes.items[i];

        if (change->kind != CHANGE_DELETED &&
            !copy_change(surveyed, i, update->wanted_fd, reserve_bytes))
            return place_explain(err, change->path);
    }
    return true;
}

struct apply *apply_prepare(const struct state_dir *state, const struct survey *survey,
                            int64_t reserve_bytes, struct error *err)
{
    struct apply *apply = alloc_zeroed(sizeof(*apply) + survey->count * sizeof(*apply->updates));

    apply->state = state;
    apply->survey = survey;
    apply->folder = alloc_format("%s/" APPLIES "/%s", state->path, uuid_new().text);
    for (size_t i = 0; i < survey->count; i++) {
        if (!prepare_view(apply, i, reserve_bytes, err)) {
            apply_free(apply);
            return NULL;
        }
    }
    return apply;
}

static bool edit_base(const char *base, void *context, struct error *err)
{
    const struct host_update *update = context;
    const struct change_list *changes = update->changes;
    AUTO_CLOSE int base_fd = open(base, O_PATH | O_DIRECTORY | O_CLOEXEC);

    for (size_t i = 0; i < changes->count; i++) {
        const char *name;
        AUTO_CLOSE int fd = leaf_open_parent(base_fd, changes->items[i].path, &name);

        if (fd >= 0 && !tree_remove(fd, name, err))
            return false;
    }
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        const char *name;

        if (change->kind == CHANGE_DELETED)
            continue;

        AUTO_CLOSE int fd = leaf_make_parent(base_fd, change->path, &name);
        if (fd < 0 || renameat(update->wanted_fd, stage_name_new(i).text, fd, name) < 0)
            return place_explain(err, change->path);
    }
    return true;
}

static bool take_phase(struct apply *apply, bool (*phase)(struct host_update *, struct error *),
                       struct error *err)
{
    for (size_t i = 0; i < apply->count; i++) {
        if (!phase(&apply->updates[i], err))
            return false;
    }
    return true;
}

/* The journals are marked one by one, and a gateway may be killed between two. */
static bool mark_all_done(const struct apply *apply, struct error *err)
{
    acting_end();
    if (apply->count < 2)
        return true;

    AUTO_CLOSE int fd = open(apply->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && mkdirat(fd, ALL_DONE, 0700) == 0 && fsync(fd) == 0)
        return true;
    place_explain(err, "the apply's journal");
    unlinkat(fd, ALL_DONE, AT_REMOVEDIR);
    return false;
}

static bool update_hosts(struct apply *apply, struct error *err)
{
    const struct survey *survey = apply->survey;
    bool is_well = take_phase(apply, host_update_check, err) &&
                   take_phase(apply, host_update_stage, err) &&
                   take_phase(apply, host_update_swap, err) && mark_all_done(apply, err) &&
                   take_phase(apply, host_update_confirm, err);

    for (size_t i = survey->count; i-- > 0;) {
        struct error trouble;

        if (host_update_end(&apply->updates[i], survey->items[i].files_fd, &trouble))
            continue;
        log_warning(NULL, "clear up after an apply: %s", trouble.message);
        if (!is_well)
            error_wrap(err, "%s, after this", trouble.message);
    }
    return is_well;
}

/* If a base stays as it was, its changes stay listed, and applying them again does nothing. */
bool apply_run(struct apply *apply, struct error *err)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&turn);

    bool is_applied = update_hosts(apply, err);

    for (size_t i = 0; is_applied && i < apply->survey->count; i++) {
        const struct view *view = apply->survey->items[i].view;

        if (!view_revise_base(apply->state, view, edit_base, &apply->updates[i], err))
            log_warning(NULL, "note what was applied to %s: %s", view->host, err->message);
    }
    pthread_mutex_unlock(&turn);
    return is_applied;
}

void apply_free(struct apply *apply)
{
    if (!apply)
        return;
    for (size_t i = 0; i < apply->count; i++)
        fd_close(&apply->updates[i].wanted_fd);
    tree_remove(AT_FDCWD, apply->folder, &(struct error){0});
    free(apply->folder);
    free(apply);
}

void apply_recover(const char *state_path)
{
    AUTO_FREE char *applies = alloc_format("%s/" APPLIES, state_path);
    AUTO_CLOSE int applies_fd = open(applies, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *pattern =
        alloc_format("%s/*/*/" HOST_UPDATE_JOURNAL, beneath_name_of(applies_fd).text);
    CLEANUP(globfree) glob_t found = {0};
    struct error err;

    if (applies_fd < 0)
        return;
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_CLOSE int fd = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        AUTO_FREE char *folder = path_parent(found.gl_pathv[i]);
        AUTO_FREE char *all_done = alloc_format("%s/../" ALL_DONE, folder);

        if (!undo_settle(fd, file_is_directory(all_done), &err))
            log_warning(NULL, "undo an apply that was cut short: %s", err.message);
    }
    tree_remove(AT_FDCWD, applies, &err);
}
