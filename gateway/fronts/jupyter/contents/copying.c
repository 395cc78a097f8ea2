#include "gateway/fronts/jupyter/contents/copying.h"

#include <sys/param.h>

#include "gateway/fronts/jupyter/contents/model.h"
#include "gateway/fronts/jupyter/contents/naming.h"
#include "gateway/fronts/jupyter/contents/trust.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

#define PIECE_BYTES MIB
#define MAX_TREE_BYTES ((int64_t)(500 * MIB)) /* as in jupyter_server */

enum {
    MAX_TREE_ENTRIES = 20000
};

/* A draft at `to`, with all that `from` holds. */
static struct draft *duplicate(struct task *task, const char *from, const char *to,
                               struct stat *status, struct error *err)
{
    AUTO_CLOSE int fd = file_work_open_file(task->work, from, status, err);
    AUTO_DRAFT struct draft *draft =
        fd < 0 ? NULL : file_work_begin_draft(task->work, to, (uint64_t)status->st_size, err);
    AUTO_BUFFER struct buffer piece = {0};

    if (!draft)
        return NULL;
    trust_copy(fd, draft_fd(draft));
    for (int64_t offset = 0; offset < status->st_size; offset += (int64_t)PIECE_BYTES) {
        size_t len = MIN(PIECE_BYTES, (size_t)(status->st_size - offset));

        piece.len = 0;
        if (!file_work_read(task->work, fd, offset, len, &piece, err) ||
            !draft_write(draft, file_work_reach(task->work), buffer_bytes(&piece), err))
            return NULL;
        if (piece.len < len) {
            error_set(err, ERROR_CONFLICT, "\"%.512s\" shrank while it was copied", from);
            return NULL;
        }
    }
    return TAKE(draft);
}

/* A copy is made to be changed, even if its source is read-only. */
static struct draft_ending like(const struct stat *source)
{
    return (struct draft_ending){.has_mode = true, .mode = (source->st_mode & 0777) | S_IWUSR};
}

bool copying_copy_file(struct task *task, const char *from, const char *to, bool is_replica,
                       struct error *err)
{
    bool is_new = model_kind(task, to) == 0;
    struct stat status;
    AUTO_DRAFT struct draft *draft = duplicate(task, from, to, &status, err);

    if (!draft)
        return false;
    if (is_replica)
        futimens(draft_fd(draft), (struct timespec[]){status.st_atim, status.st_mtim});
    return draft_store(draft, file_work_reach(task->work), to,
                       is_new || is_replica ? like(&status) : (struct draft_ending){0}, &status,
                       &is_new, err);
}

static char *copy_file_into(struct task *task, struct naming naming, struct error *err)
{
    AUTO_FREE char *likely = naming_find_free(task, naming, err);
    struct stat status;
    AUTO_DRAFT struct draft *draft =
        likely ? duplicate(task, task->other_path, likely, &status, err) : NULL;

    return draft ? naming_store(task, naming, draft, like(&status), err) : NULL;
}

/* Appends a directory's entries to `tree`. */
static bool add_entries(struct task *task, const char *path, struct file_result *tree,
                        struct error *err)
{
    CLEANUP(file_result_clear) struct file_result page = {0};
    struct file_request request = {.action = FILE_LIST, .path = path, .limit = MAX_TREE_ENTRIES};

    if (!file_work_perform(task->work, &request, &page, err))
        return false;
    if (page.next || tree->count + page.count > MAX_TREE_ENTRIES)
        return error_set(err, ERROR_INVALID,
                         "a directory with over %d entries cannot be copied: use a terminal",
                         MAX_TREE_ENTRIES);
    if (!share_grow(&task->share, page.count * (KIB + strlen(path)), err))
        return false;
    tree->entries =
        alloc_resize(tree->entries, tree->count + page.count + 1, sizeof(*page.entries));
    memcpy(tree->entries + tree->count, page.entries, page.count * sizeof(*page.entries));
    tree->count += page.count;
    page.count = 0;
    return true;
}

/* All of it first, parents before their entries, since the copy may come to lie within it. */
static bool list_tree(struct task *task, struct file_result *tree, struct error *err)
{
    int64_t bytes = 0;

    if (!add_entries(task, task->other_path, tree, err))
        return false;
    for (size_t i = 0; i < tree->count; i++) {
        struct file_entry entry = tree->entries[i];

        if (S_ISDIR(entry.status.st_mode) && !add_entries(task, entry.path, tree, err))
            return false;
        bytes += S_ISREG(entry.status.st_mode) ? MIN(entry.status.st_size, MAX_TREE_BYTES + 1) : 0;
    }
    return bytes <= MAX_TREE_BYTES ||
           error_set(err, ERROR_INVALID,
                     "a directory of over 500 MiB cannot be copied: use a terminal");
}

/* Before anything is put in it, since a private folder's mode may be all that guards its files. */
static bool copy_folder_mode(struct task *task, const struct stat *source, const char *to,
                             struct error *err)
{
    struct file_request request = {
        .action = FILE_CHMOD, .path = to, .mode = (source->st_mode & 0777) | S_IRWXU};

    return file_work_perform(task->work, &request, NULL, err);
}

/* FIFOs and sockets are left out. */
static bool copy_entry(struct task *task, const struct file_entry *entry, const char *top,
                       struct error *err)
{
    const char *rest = entry->path + strlen(task->other_path);
    AUTO_FREE char *to = model_join(top, rest + strspn(rest, "/"));
    struct file_request request = {.action = entry->link_target ? FILE_LINK : FILE_MKDIR,
                                   .path = to,
                                   .target = entry->link_target};

    if (S_ISREG(entry->status.st_mode))
        return copying_copy_file(task, entry->path, to, true, err);
    if (S_ISDIR(entry->status.st_mode))
        return file_work_perform(task->work, &request, NULL, err) &&
               copy_folder_mode(task, &entry->status, to, err);
    return !entry->link_target || file_work_perform(task->work, &request, NULL, err);
}

static char *copy_directory_into(struct task *task, const struct stat *source, struct naming naming,
                                 struct error *err)
{
    CLEANUP(file_result_clear) struct file_result tree = {0};
    AUTO_FREE char *top =
        list_tree(task, &tree, err) ? naming_make_directory(task, naming, err) : NULL;

    if (!top)
        return NULL;

    struct file_request undo = {.action = FILE_DELETE, .path = top, .is_recursive = true};
    bool is_copied = copy_folder_mode(task, source, top, err);

    for (size_t i = 0; is_copied && i < tree.count; i++)
        is_copied = copy_entry(task, &tree.entries[i], top, err);
    if (is_copied)
        return TAKE(top);
    file_work_perform(task->work, &undo, NULL, &(struct error){0});
    return NULL;
}

/* "a-Copy1.txt" gives "a.txt", so that its copy is "a-Copy2.txt". */
static char *name_of_original(const char *name)
{
    AUTO_BUFFER struct buffer plain = {0};

    for (const char *at = name; *at; at++) {
        if (bytes_starts_with(bytes_of(at), "-Copy")) {
            const char *end = at + strlen("-Copy") + strspn(at + strlen("-Copy"), "0123456789");

            at = *end == '.' && at != name ? end : at;
        }
        buffer_append(&plain, (struct bytes){at, 1});
    }
    return buffer_take(&plain);
}

static char *copy(struct task *task, struct error *err)
{
    AUTO_FREE char *name = name_of_original(model_name(task->other_path));
    AUTO_FREE char *parent = model_folder(task->path);
    struct naming naming = {task->path, name, "-Copy"};
    struct file_facts source;

    if (!file_work_inspect(task->work, task->other_path, &source, err))
        return NULL;

    /* A path that is no directory is the copy's own. */
    if (model_kind(task, task->path) != S_IFDIR) {
        naming = (struct naming){parent, model_name(task->path), "-Copy"};
        if (!model_check_folder(task, parent, err))
            return NULL;
    }
    return S_ISDIR(source.status.st_mode) ? copy_directory_into(task, &source.status, naming, err)
                                          : copy_file_into(task, naming, err);
}

bool copying_copy(struct task *task, struct error *err)
{
    if (!task->other_path[0])
        return error_set(err, ERROR_INVALID, "the workspace itself cannot be copied");

    AUTO_FREE char *path = copy(task, err);
    if (!path)
        return false;
    task->status = 201;
    task_note(task, "copy", path, task->other_path);
    return model_answer_path(task, path, err);
}
