#include "gateway/fronts/jupyter/contents/checkpoints.h"

#include "gateway/fronts/jupyter/contents/copying.h"
#include "gateway/fronts/jupyter/contents/model.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/members.h"

#define ID "checkpoint"
#define ROUTE "checkpoints"

/* "a/b.txt" has "a/.ipynb_checkpoints/b-checkpoint.txt". */
static char *place_of(const char *path)
{
    const char *name = model_name(path);
    const char *dot = strrchr(name + strspn(name, "."), '.') ?: name + strlen(name);

    return alloc_format("%.*s.ipynb_checkpoints/%.*s-" ID "%s", (int)(name - path), path,
                        (int)(dot - name), name, dot);
}

/* The caller frees the file's path. `*id` is NULL if the path has none. */
static char *split(const char *path, const char **id)
{
    AUTO_FREE char *folder = model_folder(path);

    *id = NULL;
    if (strcmp(model_name(path), ROUTE) == 0)
        return TAKE(folder);
    *id = model_name(path);
    return strcmp(model_name(folder), ROUTE) == 0 ? model_folder(folder) : NULL;
}

bool checkpoints_are_meant(struct task *task)
{
    const char *id;
    AUTO_FREE char *file = split(task->path, &id);

    return file && model_kind(task, file) != S_IFDIR;
}

static bool describe(struct task *task, const char *place, struct error *err)
{
    struct file_facts facts;

    if (!file_work_inspect(task->work, place, &facts, err))
        return false;

    struct timestamp modified = clock_format(model_modified_us(&facts.status));
    MEMBERS_WRITE(&task->answer, MEMBER_TEXT("id", ID),
                  MEMBER_TEXT("last_modified", modified.text));
    return true;
}

static bool check_exists(struct task *task, const char *file, const char *id, const char *place,
                         struct error *err)
{
    return (id && strcmp(id, ID) == 0 && model_kind(task, place) == S_IFREG) ||
           error_set(err, ERROR_NOT_FOUND, "\"%.512s\" has no checkpoint \"%.64s\"", file,
                     id ?: "");
}

bool checkpoints_get(struct task *task, struct error *err)
{
    const char *id;
    AUTO_FREE char *file = split(task->path, &id);
    AUTO_FREE char *place = place_of(file);

    if (id)
        return check_exists(task, file, id, place, err) && describe(task, place, err);
    buffer_add(&task->answer, "[");
    if (model_kind(task, place) == S_IFREG && !describe(task, place, err))
        return false;
    buffer_add(&task->answer, "]");
    return true;
}

static bool delete_place(struct task *task, const char *place, struct error *err)
{
    return file_work_perform(
        task->work, &(struct file_request){.action = FILE_DELETE, .path = place}, NULL, err);
}

/* A link in its place would have the copy written over another file. */
static bool make(struct task *task, const char *file, const char *place, struct error *err)
{
    CLEANUP(file_result_clear) struct file_result found = {0};
    struct file_request request = {.action = FILE_STAT, .path = place};

    if (file_work_perform(task->work, &request, &found, err) &&
        S_ISLNK(found.entries->status.st_mode) && !delete_place(task, place, err))
        return false;
    return copying_copy_file(task, file, place, true, err);
}

static bool restore(struct task *task, const char *file, const char *place, struct error *err)
{
    struct file_facts facts;

    if (file_work_inspect(task->work, file, &facts, err) && !facts.is_writable)
        return error_set(err, ERROR_FORBIDDEN, "\"%.512s\" is read-only", file);
    return copying_copy_file(task, place, file, false, err);
}

bool checkpoints_post(struct task *task, struct error *err)
{
    const char *id;
    AUTO_FREE char *file = split(task->path, &id);
    AUTO_FREE char *place = place_of(file);

    task->status = id ? 204 : 201;
    if (id)
        return check_exists(task, file, id, place, err) && restore(task, file, place, err);
    task->location = alloc_format("%s/" ID, task->path);
    return make(task, file, place, err) && describe(task, place, err);
}

bool checkpoints_delete(struct task *task, struct error *err)
{
    const char *id;
    AUTO_FREE char *file = split(task->path, &id);
    AUTO_FREE char *place = place_of(file);

    task->status = 204;
    return check_exists(task, file, id, place, err) && delete_place(task, place, err);
}

void checkpoints_make_first(struct task *task, const char *path)
{
    AUTO_FREE char *place = place_of(path);

    if (model_kind(task, place) == 0)
        make(task, path, place, &(struct error){0});
}

void checkpoints_follow_move(struct task *task, const char *from, const char *to)
{
    AUTO_FREE char *old_place = place_of(from);
    AUTO_FREE char *new_place = place_of(to);
    struct file_request request = {
        .action = FILE_MOVE, .path = old_place, .to = new_place, .overwrites = true};

    file_work_perform(task->work, &request, NULL, &(struct error){0});
}

void checkpoints_follow_delete(struct task *task, const char *path)
{
    AUTO_FREE char *place = place_of(path);

    delete_place(task, place, &(struct error){0});
}
