#include "gateway/fronts/jupyter/contents/model.h"

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/media_type.h"
#include "protocol/base/members.h"

int64_t model_modified_us(const struct stat *status)
{
    return file_entry_modified_us(&(struct file_entry){.status = *status});
}

const char *model_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

char *model_folder(const char *path)
{
    const char *slash = strrchr(path, '/');

    return alloc_substring(path, slash ? (size_t)(slash - path) : 0);
}

char *model_join(const char *folder, const char *name)
{
    return alloc_format("%s%s%s", folder, folder[0] ? "/" : "", name);
}

static const char *type_of(const struct model *model)
{
    if (S_ISDIR(model->facts.status.st_mode))
        return "directory";
    return model->type ?: bytes_ends_with(bytes_of(model->path), ".ipynb") ? "notebook" : "file";
}

void model_open(const struct model *model, struct buffer *out)
{
    const struct stat *status = &model->facts.status;
    const char *type = type_of(model);
    const char *name = model_name(model->path);
    struct timestamp modified = clock_format(model_modified_us(status));
    struct timestamp created =
        clock_format(model_modified_us(&(struct stat){.st_mtim = status->st_ctim}));

    MEMBERS_OPEN(out, MEMBER_TEXT("name", name), MEMBER_TEXT("path", model->path),
                 MEMBER_TEXT("type", type), MEMBER_TEXT("last_modified", modified.text),
                 MEMBER_TEXT("created", created.text), MEMBER_TEXT("format", model->format),
                 MEMBER_TEXT("mimetype", strcmp(type, "file") == 0
                                             ? media_type_find(name) ?: model->mimetype
                                             : NULL),
                 S_ISDIR(status->st_mode) ? MEMBER_LITERAL("size", "null")
                                          : MEMBER_INT("size", status->st_size),
                 MEMBER_BOOL("writable", model->facts.is_writable));
}

void model_close(const char *hash, struct buffer *out)
{
    MEMBERS_CLOSE(out, MEMBER_TEXT("hash", hash),
                  MEMBER_TEXT("hash_algorithm", hash ? "sha256" : NULL));
}

void model_write(const struct model *model, struct buffer *out)
{
    model_open(model, out);
    members_add(out, "content", BYTES("null"));
    model_close(NULL, out);
}

void model_answer(struct task *task, const struct model *model)
{
    model_write(model, &task->answer);
    alloc_replace(&task->location, model->path);
    task->modified_us = model_modified_us(&model->facts.status);
}

bool model_answer_path(struct task *task, const char *path, struct error *err)
{
    struct model model = {.path = path};

    if (!file_work_inspect(task->work, path, &model.facts, err))
        return false;
    model_answer(task, &model);
    return true;
}

mode_t model_kind(struct task *task, const char *path)
{
    struct file_facts facts;

    return file_work_inspect(task->work, path, &facts, &(struct error){0})
               ? facts.status.st_mode & S_IFMT
               : 0;
}

bool model_check_folder(struct task *task, const char *folder, struct error *err)
{
    return model_kind(task, folder) == S_IFDIR ||
           error_set(err, ERROR_NOT_FOUND, "there is no directory \"%.512s\"", folder);
}

bool model_check_parent(struct task *task, const char *path, struct error *err)
{
    AUTO_FREE char *folder = model_folder(path);

    return model_check_folder(task, folder, err);
}
