#include "gateway/fronts/jupyter/contents/saving.h"

#include "gateway/fronts/jupyter/contents/checkpoints.h"
#include "gateway/fronts/jupyter/contents/model.h"
#include "gateway/fronts/jupyter/contents/naming.h"
#include "gateway/fronts/jupyter/contents/trust.h"
#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/json_check.h"
#include "protocol/base/members.h"
#include "protocol/base/utf8.h"
#include "protocol/nbformat/document.h"

#define EMPTY_NOTEBOOK BYTES(JSON_TEXT({"cells":[],"metadata":{},"nbformat":4,"nbformat_minor":5}))

enum field {
    TYPE,
    FORMAT,
    CONTENT,
    CHUNK,
    COPY_FROM,
    FIELD_COUNT
};

enum {
    LAST_CHUNK = -1
};

/* The bytes of a file that is to be. Starts as {0}. */
struct content {
    struct buffer bytes;
    bool is_notebook;
    bool is_trusted;
};

static void content_clear(struct content *content)
{
    buffer_clear(&content->bytes);
}

static bool is_given(struct bytes value)
{
    return value.len > 0 && !bytes_is(value, "null");
}

static bool decode_notebook(struct task *task, struct bytes json, struct content *content,
                            struct error *err)
{
    content->is_notebook = true;
    return share_grow(&task->share, document_room_bytes(json), err) &&
           document_to_file(json, &content->bytes, &content->is_trusted, err);
}

static bool decode_file(struct task *task, const struct bytes *fields, struct content *content,
                        struct error *err)
{
    bool is_text = json_raw_says(fields[FORMAT], "text");
    AUTO_BUFFER struct buffer text = {0};

    if (!is_text && !json_raw_says(fields[FORMAT], "base64"))
        return error_set(err, ERROR_INVALID, "a file's \"format\" must be \"text\" or \"base64\"");
    if (!json_raw_is_string(fields[CONTENT]))
        return error_set(err, ERROR_INVALID, "a file's \"content\" must be a string");
    if (!share_grow(&task->share, 2 * fields[CONTENT].len, err))
        return false;
    json_raw_decode(fields[CONTENT], is_text ? &content->bytes : &text);
    return is_text || base64_decode(buffer_bytes(&text), &content->bytes) ||
           error_set(err, ERROR_INVALID, "\"content\" is not base64");
}

static struct draft *write_draft(struct task *task, const char *path, const struct content *content,
                                 struct error *err)
{
    struct bytes bytes = buffer_bytes(&content->bytes);
    AUTO_DRAFT struct draft *draft = file_work_begin_draft(task->work, path, bytes.len, err);

    if (!draft)
        return NULL;
    if (content->is_trusted)
        trust_sign(task, draft_fd(draft), bytes);
    return draft_write(draft, file_work_reach(task->work), bytes, err) ? TAKE(draft) : NULL;
}

static bool answer_saved(struct task *task, const char *path, bool is_notebook, struct error *err)
{
    if (is_notebook)
        checkpoints_make_first(task, path);
    task_note(task, "save", path, NULL);
    return model_answer_path(task, path, err);
}

static char *make_untitled_file(struct task *task, bool is_notebook, struct error *err)
{
    CLEANUP(content_clear) struct content content = {0};
    AUTO_FREE char *name = is_notebook ? alloc_string("Untitled.ipynb")
                                       : alloc_format("untitled%s", task->extension ?: "");
    struct naming naming = {task->path, name, ""};

    if (is_notebook && !decode_notebook(task, EMPTY_NOTEBOOK, &content, err))
        return NULL;

    AUTO_FREE char *likely = naming_find_free(task, naming, err);
    AUTO_DRAFT struct draft *draft = likely ? write_draft(task, likely, &content, err) : NULL;
    return draft ? naming_store(task, naming, draft, (struct draft_ending){0}, err) : NULL;
}

bool saving_make_untitled(struct task *task, struct error *err)
{
    const char *extension = task->extension ?: "";
    const char *type = task->type ?: strcmp(extension, ".ipynb") == 0 ? "notebook" : "file";
    bool is_notebook = strcmp(type, "notebook") == 0;

    if (strchr(extension, '/'))
        return error_set(err, ERROR_INVALID, "\"ext\" cannot hold a slash");
    if (!model_check_folder(task, task->path, err))
        return false;

    AUTO_FREE char *folder_name = alloc_format("Untitled Folder%s", extension);
    AUTO_FREE char *path =
        strcmp(type, "directory") == 0
            ? naming_make_directory(task, (struct naming){task->path, folder_name, " "}, err)
            : make_untitled_file(task, is_notebook, err);
    task->status = 201;
    return path && answer_saved(task, path, is_notebook, err);
}

static bool store(struct task *task, struct draft *draft, struct error *err)
{
    return draft_store(draft, file_work_reach(task->work), task->path, (struct draft_ending){0},
                       &(struct stat){0}, &(bool){false}, err);
}

/* The file keeps what it had until the last chunk has come. */
static bool save_chunk(struct task *task, int64_t chunk, const struct content *content,
                       struct error *err)
{
    struct unfinished *upload = &task->upload;
    struct model model = {.path = task->path, .facts.is_writable = true};

    if (chunk == 1) {
        draft_free(upload->draft);
        *upload =
            (struct unfinished){.draft = file_work_begin_draft(task->work, task->path, 0, err)};
        if (!upload->draft)
            return false;
    } else if (!upload->draft || (chunk != LAST_CHUNK && chunk != upload->last_chunk + 1)) {
        return error_set(err, ERROR_INVALID,
                         "chunk %lld of \"%.512s\" does not follow an earlier one: begin again "
                         "with chunk 1",
                         (long long)chunk, task->path);
    } else {
        task->status = 200;
    }
    if (!draft_write(upload->draft, file_work_reach(task->work), buffer_bytes(&content->bytes),
                     err))
        return false;
    upload->last_chunk = chunk;
    if (chunk == LAST_CHUNK) {
        AUTO_DRAFT struct draft *whole = TAKE(upload->draft);

        return store(task, whole, err) && answer_saved(task, task->path, false, err);
    }
    if (fstat(draft_fd(upload->draft), &model.facts.status) < 0)
        return error_errno(err, "measure an upload");
    model_answer(task, &model);
    return true;
}

static bool save_directory(struct task *task, mode_t kind, struct error *err)
{
    struct file_request request = {.action = FILE_MKDIR, .path = task->path};

    if (kind != 0 && kind != S_IFDIR)
        return error_set(err, ERROR_INVALID, "\"%.512s\" is not a directory", task->path);
    return file_work_perform(task->work, &request, NULL, err) &&
           answer_saved(task, task->path, false, err);
}

/* Only a new file may do without content. */
static bool decode(struct task *task, const struct bytes *fields, bool exists,
                   struct content *content, struct error *err)
{
    bool is_notebook = is_given(fields[TYPE]) ? json_raw_says(fields[TYPE], "notebook")
                                              : bytes_ends_with(bytes_of(task->path), ".ipynb");

    if (exists && !is_given(fields[TYPE]))
        return error_set(err, ERROR_INVALID, "\"type\" is missing");
    if (fields[CONTENT].len == 0 && exists)
        return error_set(err, ERROR_INVALID, "\"content\" is missing");
    if (is_notebook && is_given(fields[CHUNK]))
        return error_set(err, ERROR_INVALID, "only the type \"file\" can be sent in chunks");
    if (is_notebook)
        return decode_notebook(task, fields[CONTENT].len > 0 ? fields[CONTENT] : EMPTY_NOTEBOOK,
                               content, err);
    return fields[CONTENT].len == 0 || decode_file(task, fields, content, err);
}

static bool save(struct task *task, const struct bytes *fields, struct error *err)
{
    CLEANUP(content_clear) struct content content = {0};
    struct file_facts facts = {0};
    bool is_found = file_work_inspect(task->work, task->path, &facts, err);
    bool exists = is_found && S_ISREG(facts.status.st_mode);
    int64_t chunk = 0;

    task->status = exists ? 200 : 201;
    if (!model_check_parent(task, task->path, err))
        return false;
    if (json_raw_says(fields[TYPE], "directory"))
        return save_directory(task, is_found ? facts.status.st_mode & S_IFMT : 0, err);
    if (exists && !facts.is_writable)
        return error_set(err, ERROR_FORBIDDEN, "\"%.512s\" is read-only", task->path);
    if (is_given(fields[CHUNK]) && !json_raw_integer(fields[CHUNK], &chunk))
        return error_set(err, ERROR_INVALID, "\"chunk\" must be a whole number");
    if (!decode(task, fields, exists, &content, err))
        return false;
    if (is_given(fields[CHUNK]))
        return save_chunk(task, chunk, &content, err);

    AUTO_DRAFT struct draft *draft = write_draft(task, task->path, &content, err);
    return draft && store(task, draft, err) &&
           answer_saved(task, task->path, content.is_notebook, err);
}

/* Python's encoder writes NaN, which no browser could read back. It becomes null. */
static bool find_model(struct task *task, struct buffer *mended, struct bytes *model,
                       struct error *err)
{
    *model = bytes_trim(utf8_skip_mark(buffer_bytes(&task->body)));
    if (model->len == 0 || json_check_object(*model))
        return true;
    if (!utf8_is_valid(*model))
        return error_set(err, ERROR_INVALID, "the request's body is not UTF-8");
    if (!share_grow(&task->share, 2 * model->len, err))
        return false;

    bool is_object = json_check_mend(*model, mended);
    *model = buffer_bytes(mended);
    return is_object || error_set(err, ERROR_INVALID, "the request's body is not a JSON object");
}

bool saving_put(struct task *task, struct error *err)
{
    static const char *const keys[FIELD_COUNT] = {"type", "format", "content", "chunk",
                                                  "copy_from"};
    AUTO_BUFFER struct buffer mended = {0};
    struct bytes fields[FIELD_COUNT];
    struct bytes model;

    if (!find_model(task, &mended, &model, err))
        return false;
    if (!json_raw_next(&(struct json_raw_cursor){.container = model}))
        return saving_make_untitled(task, err);
    members_pick(model, keys, FIELD_COUNT, fields);
    if (json_raw_inside(fields[COPY_FROM]).len > 0)
        return error_set(err, ERROR_INVALID, "a copy is made with POST, not PUT");
    return save(task, fields, err);
}
