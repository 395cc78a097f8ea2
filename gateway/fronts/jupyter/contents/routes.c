#include "gateway/fronts/common/file_download.h"
#include "gateway/fronts/jupyter/contents/checkpoints.h"
#include "gateway/fronts/jupyter/contents/contents.h"
#include "gateway/fronts/jupyter/contents/copying.h"
#include "gateway/fronts/jupyter/contents/model.h"
#include "gateway/fronts/jupyter/contents/reading.h"
#include "gateway/fronts/jupyter/contents/saving.h"
#include "gateway/fronts/jupyter/placements.h"
#include "gateway/fronts/jupyter/workspace_choice.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/media_type.h"

/* The steps, which run on threads. */

static bool get_step(struct task *task, struct error *err)
{
    return checkpoints_are_meant(task) ? checkpoints_get(task, err) : reading_get(task, err);
}

static bool post_step(struct task *task, struct error *err)
{
    AUTO_FREE char *above = model_folder(task->path);

    if (checkpoints_are_meant(task))
        return checkpoints_post(task, err);
    if (strcmp(model_name(task->path), "trust") == 0 && model_kind(task, above) == S_IFREG) {
        task->status = 201;
        return reading_trust(task, above, err);
    }
    if (model_kind(task, task->path) == S_IFREG)
        return error_set(err, ERROR_INVALID, "\"%.512s\" is a file: save it with PUT", task->path);
    if (!task->other_path)
        return saving_make_untitled(task, err);
    if (!copying_copy(task, err))
        return false;
    if (bytes_ends_with(bytes_of(task->action_path), ".ipynb"))
        checkpoints_make_first(task, task->action_path);
    return true;
}

static bool rename_step(struct task *task, struct error *err)
{
    const char *to = task->other_path ?: task->path;
    struct file_request request = {.action = FILE_MOVE, .path = task->path, .to = to};

    if (strcmp(to, task->path) != 0) {
        if (!model_check_parent(task, to, err) ||
            !file_work_perform(task->work, &request, NULL, err))
            return false;
        checkpoints_follow_move(task, task->path, to);
        task_note(task, "rename", to, task->path);
    }
    return model_answer_path(task, to, err);
}

static bool delete_step(struct task *task, struct error *err)
{
    struct file_request request = {.action = FILE_DELETE, .path = task->path, .is_recursive = true};

    if (checkpoints_are_meant(task))
        return checkpoints_delete(task, err);
    if (!file_work_perform(task->work, &request, NULL, err))
        return false;
    checkpoints_follow_delete(task, task->path);
    task_note(task, "delete", task->path, NULL);
    task->status = 204;
    return true;
}

/* Reading requests, on the loop. */

/* A type that only some extension of a client knows is a file. */
static char *known_type(const char *type)
{
    if (!type || !type[0])
        return NULL;
    return alloc_string(strcmp(type, "directory") == 0 || strcmp(type, "notebook") == 0 ? type
                                                                                        : "file");
}

static bool read_switch(const struct call *call, const char *name, bool *out, struct error *err)
{
    const char *text = http_request_query(call->request, name);

    if (!text)
        return true;
    *out = strcmp(text, "1") == 0;
    return *out || strcmp(text, "0") == 0 ||
           error_set(err, ERROR_INVALID, "\"%s\" must be 0 or 1", name);
}

static bool refuse_hidden(const char *path, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "\"%.512s\" does not exist, or is hidden", path);
}

static bool read_query(const struct call *call, struct task *task, struct error *err)
{
    const char *format = http_request_query(call->request, "format");

    task->type = known_type(http_request_query(call->request, "type"));
    task->format = alloc_string(format);
    task->wants_content = true;
    if (format && strcmp(format, "text") != 0 && strcmp(format, "base64") != 0)
        return error_set(err, ERROR_INVALID, "\"format\" must be text or base64");
    return read_switch(call, "content", &task->wants_content, err) &&
           read_switch(call, "hash", &task->wants_hash, err) &&
           (!task_hides(task, task->path) || refuse_hidden(task->path, err));
}

static bool read_other_path(const struct call *call, const char *key, struct task *task,
                            struct error *err)
{
    const char *path = NULL;

    if (!json_field_string(call->body, key, &path, err))
        return false;
    return !path || !path[0] || (task->other_path = task_clean_path(path, err));
}

static bool read_creation(const struct call *call, struct task *task, struct error *err)
{
    const char *type = NULL;
    const char *extension = NULL;

    if (!json_field_string(call->body, "type", &type, err) ||
        !json_field_string(call->body, "ext", &extension, err))
        return false;
    task->type = known_type(type);
    task->extension = alloc_string(extension);
    return read_other_path(call, "copy_from", task, err);
}

/* Refuses a hidden path, and records that the change was asked for. */
static bool admit_change(const struct call *call, const struct task *task, struct error *err)
{
    const char *method = http_request_method(call->request);
    bool is_move = strcmp(method, "PATCH") == 0;
    const char *owner = call->caller->name;

    if (task_hides(task, task->path) || (task->other_path && task_hides(task, task->other_path)))
        return error_set(err, ERROR_INVALID,
                         "a name that starts with a dot is hidden: ask with ?hidden=1");
    ops_audit_file_change((struct audit_subject){.actor = owner, .owner = owner},
                          (struct file_change){is_move ? "POST" : method, task->path,
                                               is_move ? task->other_path : NULL, task->workspace});
    return true;
}

static bool start(struct task *task, bool is_read, task_step *step)
{
    if (is_read)
        task_run(task, step);
    else
        task_close(task);
    return is_read;
}

static bool get_contents(const struct call *call, struct error *err)
{
    struct task *task = task_new(call, err);

    return task && start(task, read_query(call, task, err), get_step);
}

static bool post_contents(const struct call *call, struct error *err)
{
    struct task *task = task_new(call, err);

    return task &&
           start(task, read_creation(call, task, err) && admit_change(call, task, err), post_step);
}

static bool rename_contents(const struct call *call, struct error *err)
{
    struct task *task = task_new(call, err);

    return task &&
           start(task, read_other_path(call, "path", task, err) && admit_change(call, task, err),
                 rename_step);
}

static bool delete_contents(const struct call *call, struct error *err)
{
    struct task *task = task_new(call, err);

    return task && start(task, admit_change(call, task, err), delete_step);
}

static bool put_contents(const struct call *call, struct error *err)
{
    struct task *task = task_new(call, err);

    if (!task)
        return false;
    if (!admit_change(call, task, err)) {
        task_close(task);
        return false;
    }
    task_run_with_body(task, saving_put);
    return true;
}

static const char *type_to_serve(const char *path)
{
    const char *type = media_type_of(model_name(path));

    if (bytes_ends_with(bytes_of(path), ".ipynb"))
        return "application/x-ipynb+json";
    if (bytes_ends_with(bytes_of(path), ".gz"))
        return "application/gzip";
    return strcmp(type, "text/plain") == 0 ? "text/plain; charset=UTF-8" : type;
}

static bool get_file(const struct call *call, struct error *err)
{
    const struct contents *contents = call->front;
    const char *download = http_request_query(call->request, "download");
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_FREE char *whole = alloc_format("%s/%s", call->params[0], call->path);
    AUTO_FREE char *path = task_clean_path(whole, err);

    if (!path)
        return false;
    if (task_path_is_hidden(path) && !task_allows_hidden(call->request))
        return refuse_hidden(path, err);

    AUTO_FREE char *spelled = home_spell(path);
    return workspace_choice_open(contents->registry, call, &workspace, err) &&
           file_download_answer_typed(&(struct call){.request = call->request, .path = spelled},
                                      &workspace, type_to_serve(path), !download || !download[0],
                                      err);
}

static const struct route routes[] = {
    {"GET", "/api/contents/{path...}", 0, get_contents, &by_chosen_files},
    {"PUT", "/api/contents/{path...}", 0, put_contents, &by_chosen_files},
    {"POST", "/api/contents/{path...}", ROUTE_JSON, post_contents, &by_chosen_files},
    {"PATCH", "/api/contents/{path...}", ROUTE_JSON, rename_contents, &by_chosen_files},
    {"DELETE", "/api/contents/{path...}", 0, delete_contents, &by_chosen_files},

    /* With no name after it, the route is E2B's. */
    {"GET", "/files/{first}/{path...}", 0, get_file, &by_chosen_files},
    {0},
};

struct contents *contents_new(struct registry *registry, struct router *router)
{
    struct contents *contents = alloc_zeroed(sizeof(*contents));

    contents->registry = registry;
    contents->common = common_new(manager_state_dir(registry->manager)->path);
    contents->unfinished.loop = registry->loop;
    router_add(router, routes, contents);
    return contents;
}

void contents_free(struct contents *contents)
{
    unfinished_clear(&contents->unfinished);
    common_release(contents->common);
    free(contents);
}
