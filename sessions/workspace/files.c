#include "sessions/workspace/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/tree.h"
#include "protocol/base/uuid.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/details.h"
#include "sessions/workspace/job.h"
#include "sessions/workspace/listing.h"
#include "sessions/workspace/place.h"

enum {
    MAX_REMOVAL_MS = 30000,
    MAX_REMOVAL_ATTEMPTS = 16,
    TAKING = PLACE_TAKE_AWAY | PLACE_CHANGE,
};

struct file_task {
    struct job job;
    struct file_request request; /* its strings are the job's path and the next three */
    char *after;
    char *to;
    char *target;
    struct file_result result;
    void (*done)(void *context, const struct file_result *result, const struct error *err);
    void *context;
};

struct action {
    const struct reach *reach;
    const char *path;
    const struct file_request *request;
    struct file_result *result;
};

void file_result_clear(struct file_result *result)
{
    for (size_t i = 0; i < result->count; i++)
        file_entry_clear(&result->entries[i]);
    free(result->entries);
    free(result->next);
    *result = (struct file_result){0};
}

static void clear(struct job *job)
{
    struct file_task *task = (struct file_task *)job;

    file_result_clear(&task->result);
    free(task->after);
    free(task->to);
    free(task->target);
}

static void report(const struct action *action, const char *path, const struct stat *status)
{
    action->result->entries = alloc_zeroed(sizeof(*action->result->entries));
    action->result->entries[action->result->count++] =
        (struct file_entry){.path = alloc_string(path), .status = *status};
}

static bool find_existing(const struct action *action, unsigned flags, struct place *place,
                          struct stat *status, struct error *err)
{
    return place_find(action->reach, action->path, flags, place, err) &&
           (fstatat(place->parent_fd, place->name, status, AT_SYMLINK_NOFOLLOW) == 0 ||
            place_explain(err, action->path));
}

static bool describe(const struct action *action, struct error *err)
{
    AUTO_PLACE(place);
    struct stat status;

    if (!find_existing(action, action->request->follows ? PLACE_FOLLOW : 0, &place, &status, err))
        return false;
    report(action, action->path, &status);
    action->result->entries->link_target = beneath_read_link(place.parent_fd, place.name);
    return true;
}

static bool make_directory(const struct action *action, struct error *err)
{
    AUTO_PLACE(place);
    struct stat status;

    if (!place_find(action->reach, action->path, PLACE_FOLLOW | PLACE_MAKE_PARENTS | PLACE_CHANGE,
                    &place, err))
        return false;
    action->result->is_new = place_make_directory(action->reach, &place);
    if ((!action->result->is_new && errno != EEXIST) ||
        fstatat(place.parent_fd, place.name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return place_explain(err, action->path);
    if (!S_ISDIR(status.st_mode))
        return error_set(err, ERROR_CONFLICT, "\"%.512s\" exists, and is no directory",
                         action->path);
    place_sync(&place);
    report(action, action->path, &status);
    return true;
}

static bool change_mode(const struct action *action, struct error *err)
{
    AUTO_PLACE(place);
    struct stat status;

    if (!place_find(action->reach, action->path, PLACE_FOLLOW | PLACE_CHANGE, &place, err))
        return false;
    if (strcmp(place.name, ".") == 0)
        return error_set(err, ERROR_FORBIDDEN,
                         "the top of the workspace or of a mount keeps its mode");

    AUTO_CLOSE int fd = beneath_open(place.parent_fd, place.name, O_PATH);

    if (fd < 0 || fstat(fd, &status) < 0)
        return place_explain(err, action->path);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return error_set(err, ERROR_CONFLICT, "\"%.512s\" is no file or directory", action->path);

    /* A shared directory would stop giving its group to new files. */
    mode_t kept = S_ISDIR(status.st_mode) ? status.st_mode & (S_ISGID | S_ISVTX) : 0;

    if (chmod(beneath_name_of(fd).text, action->request->mode | kept) < 0 || fstat(fd, &status) < 0)
        return place_explain(err, action->path);
    place_sync(&place);
    report(action, action->path, &status);
    return true;
}

static bool add_link(const struct action *action, const struct place *place, const char *name,
                     struct stat *status)
{
    if (symlinkat(action->request->target, place->parent_fd, name) < 0)
        return false;

    AUTO_CLOSE int fd = beneath_open(place->parent_fd, name, O_PATH | O_NOFOLLOW);

    return fd >= 0 && place_give_to_owner(action->reach, place, fd) && fstat(fd, status) == 0;
}

static bool replace_with_link(const struct action *action, const struct place *place,
                              struct stat *status)
{
    AUTO_FREE char *draft = alloc_format(".cellblock-%s", uuid_new().text);

    if (add_link(action, place, draft, status) &&
        renameat(place->parent_fd, draft, place->parent_fd, place->name) == 0)
        return true;

    int cause = errno;

    unlinkat(place->parent_fd, draft, 0);
    errno = cause;
    return false;
}

static bool make_link(const struct action *action, struct error *err)
{
    AUTO_PLACE(place);
    struct stat status;

    if (action->path[0] == '\0')
        return error_set(err, ERROR_INVALID, "the workspace itself cannot be replaced");
    if (!place_find(action->reach, action->path, TAKING | PLACE_MAKE_PARENTS, &place, err))
        return false;
    action->result->is_new = add_link(action, &place, place.name, &status);
    if (!action->result->is_new && (errno != EEXIST || !action->request->overwrites ||
                                    !replace_with_link(action, &place, &status)))
        return place_explain(err, action->path);
    place_sync(&place);
    report(action, action->path, &status);
    action->result->entries->link_target = alloc_string(action->request->target);
    return true;
}

static bool refuse_crossing(const struct action *action, struct error *err)
{
    error_set(err, ERROR_CONFLICT,
              "\"%.512s\" cannot be moved into or out of a mount: copy it, and delete it",
              action->path);
    err->errnum = EXDEV;
    return false;
}

/* Before any of its parents is made. */
static bool check_destination(const struct action *action, const struct place *from,
                              struct error *err)
{
    AUTO_PLACE(to);

    if (!place_find(action->reach, action->request->to, TAKING, &to, err) &&
        err->kind != ERROR_NOT_FOUND)
        return false;
    return to.mount == from->mount || refuse_crossing(action, err);
}

static bool move(const struct action *action, struct error *err)
{
    size_t len = strlen(action->path);
    AUTO_PLACE(from);
    AUTO_PLACE(to);
    struct stat status;

    if (len == 0 || action->request->to[0] == '\0')
        return error_set(err, ERROR_INVALID, "the workspace itself cannot be moved or replaced");
    if (!find_existing(action, TAKING, &from, &status, err) ||
        !check_destination(action, &from, err))
        return false;

    /* Linux would say so too, but only after the parents had been made. */
    bool is_inside =
        strncmp(action->request->to, action->path, len) == 0 && action->request->to[len] == '/';

    if (!is_inside &&
        !place_find(action->reach, action->request->to, TAKING | PLACE_MAKE_PARENTS, &to, err))
        return false;
    if (!is_inside && to.mount != from.mount)
        return error_set(err, ERROR_CONFLICT, "\"%.512s\" changed meanwhile", action->request->to);
    if (is_inside || !place_rename(from.parent_fd, from.name, &to, action->request->overwrites)) {
        if (is_inside || errno == EINVAL)
            return error_set(err, ERROR_INVALID, "\"%.512s\" cannot move into itself",
                             action->path);
        return errno == EXDEV ? refuse_crossing(action, err)
                              : place_explain(err, action->request->to);
    }
    place_sync(&to);
    report(action, action->request->to, &status);
    action->result->entries->link_target = beneath_read_link(to.parent_fd, to.name);
    return true;
}

/* A kernel may be adding to the tree or rearranging it. That can spoil an attempt, but it cannot
 * lead one elsewhere or keep it going for ever. */
static bool remove_tree(const struct place *place, const char *path, struct error *err)
{
    static const int races[] = {ENOTEMPTY, EEXIST, ENOENT, ENOTDIR, ELOOP, ETIMEDOUT};
    int64_t deadline_ms = clock_now_ms() + MAX_REMOVAL_MS;

    for (int i = 0; i < MAX_REMOVAL_ATTEMPTS; i++) {
        bool was_race = false;

        if (tree_remove_until(place->parent_fd, place->name, deadline_ms, err))
            return true;
        for (size_t j = 0; j < ARRAY_LEN(races); j++)
            was_race |= err->errnum == races[j];
        if (!was_race) {
            errno = err->errnum;
            return place_explain(err, path);
        }
    }
    return error_set(err, ERROR_CONFLICT,
                     "\"%.512s\" is only partly deleted: it is very large, or is being written to",
                     path);
}

static bool delete_entry(const struct action *action, struct error *err)
{
    AUTO_PLACE(place);
    struct stat status;

    if (action->path[0] == '\0')
        return error_set(err, ERROR_INVALID, "name what to delete: the workspace itself stays");
    if (!find_existing(action, TAKING, &place, &status, err))
        return false;
    if (action->request->is_recursive) {
        if (!remove_tree(&place, action->path, err))
            return false;
    } else if (unlinkat(place.parent_fd, place.name, S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0)) {
        return place_explain(err, action->path);
    }
    place_sync(&place);
    return true;
}

bool file_request_perform(const struct reach *reach, const struct file_request *request,
                          struct file_result *result, struct error *err)
{
    const struct action *action = &(struct action){reach, request->path, request, result};

    switch (action->request->action) {
    case FILE_LIST:
        return listing_read(action->reach, action->path, action->request, action->result, err);
    case FILE_MKDIR:
        return make_directory(action, err);
    case FILE_MOVE:
        return move(action, err);
    case FILE_DELETE:
        return delete_entry(action, err);
    case FILE_CHMOD:
        return change_mode(action, err);
    case FILE_LINK:
        return make_link(action, err);
    case FILE_STAT:
        break;
    }
    return describe(action, err);
}

static bool perform(struct job *job, struct error *err)
{
    struct file_task *task = (struct file_task *)job;

    if (!file_request_perform(&job->reach, &task->request, &task->result, err))
        return false;
    if (task->request.wants_details)
        details_read(&job->reach, task->result.entries, task->result.count);
    return true;
}

static void conclude(struct job *job, const struct error *err)
{
    struct file_task *task = (struct file_task *)job;

    task->done(task->context, err ? NULL : &task->result, err);
    job_drop(job);
}

struct file_task *file_task_start(const struct workspace *workspace,
                                  const struct file_request *request,
                                  void (*done)(void *context, const struct file_result *result,
                                               const struct error *err),
                                  void *context, struct error *err)
{
    AUTO_FREE char *to = job_clean_path(workspace, request->to ?: "", err);
    struct file_task *task =
        to ? job_new(sizeof(*task), workspace, request->path, clear, err) : NULL;

    if (!task)
        return NULL;
    task->request = *request;
    task->request.path = task->job.path;
    task->request.after = task->after = alloc_string(request->after);
    task->request.to = task->to = TAKE(to);
    task->request.target = task->target = alloc_string(request->target);
    task->done = done;
    task->context = context;
    job_run(&task->job, perform, conclude);
    return task;
}

void file_task_cancel(struct file_task *task)
{
    if (task)
        job_drop(&task->job);
}
