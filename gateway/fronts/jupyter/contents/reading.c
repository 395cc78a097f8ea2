#include "gateway/fronts/jupyter/contents/reading.h"

#include <fnmatch.h>
#include <sodium.h>
#include <sys/param.h>

#include "gateway/fronts/jupyter/contents/model.h"
#include "gateway/fronts/jupyter/contents/trust.h"
#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/fd.h"
#include "protocol/base/members.h"
#include "protocol/base/utf8.h"
#include "protocol/nbformat/document.h"

#define PIECE_BYTES (192 * KIB) /* a multiple of 3, for base64 */

/* A jail can make a file of any size that takes no room, and each byte of it costs time. */
#define MAX_FILE_BYTES ((int64_t)(4096 * MIB))

enum {
    MAX_ENTRIES = 100000,
    ENTRY_BYTES = 1024, /* in memory, beside its path */
};

struct hash {
    char text[2 * crypto_hash_sha256_BYTES + 1];
};

static struct hash finish_hash(crypto_hash_sha256_state *state)
{
    unsigned char digest[crypto_hash_sha256_BYTES];
    struct hash hash;

    crypto_hash_sha256_final(state, digest);
    sodium_bin2hex(hash.text, sizeof(hash.text), digest, sizeof(digest));
    return hash;
}

static bool is_listed(const struct task *task, const char *name)
{
    static const char *const unlisted[] = {"__pycache__", "*.pyc", "*.pyo", ".DS_Store", "*~"};

    for (size_t i = 0; i < ARRAY_LEN(unlisted); i++) {
        if (fnmatch(unlisted[i], name, 0) == 0)
            return false;
    }
    return !task_hides(task, name);
}

static void list_entry(struct task *task, const char *path)
{
    struct model model = {.path = path};

    if (!is_listed(task, model_name(path)) ||
        !file_work_inspect(task->work, path, &model.facts, &(struct error){0}))
        return;

    mode_t mode = model.facts.status.st_mode;
    if (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)) {
        members_separate(&task->answer);
        model_write(&model, &task->answer);
    }
}

static bool list_directory(struct task *task, struct error *err)
{
    CLEANUP(file_result_clear) struct file_result page = {0};
    struct file_request request = {.action = FILE_LIST,
                                   .path = task->path,
                                   .limit = MAX_ENTRIES,
                                   .skips_hidden = !task->allows_hidden};

    if (!file_work_perform(task->work, &request, &page, err))
        return false;
    if (page.next)
        return error_set(err, ERROR_TOO_LARGE, "\"%.512s\" has over %d entries", task->path,
                         MAX_ENTRIES);
    if (!share_grow(&task->share, page.count * (ENTRY_BYTES + 2 * strlen(task->path)), err))
        return false;
    members_begin(&task->answer, "content", "[");
    for (size_t i = 0; i < page.count; i++) {
        if (!string_list_has(&task->mounts, page.entries[i].path))
            list_entry(task, page.entries[i].path);
    }

    /* A mount has an entry of its own only once a jail has been built on the workspace. */
    for (size_t i = 0; i < task->mounts.count; i++) {
        AUTO_FREE char *folder = model_folder(task->mounts.items[i]);

        if (strcmp(folder, task->path) == 0)
            list_entry(task, task->mounts.items[i]);
    }
    buffer_add(&task->answer, "]");
    return true;
}

static bool get_directory(struct task *task, struct model *model, struct error *err)
{
    model->format = "json";
    model_open(model, &task->answer);
    if (!list_directory(task, err))
        return false;
    model_close(NULL, &task->answer);
    return true;
}

/* Takes room for the file, and for what is made of it. */
static int read_notebook(struct task *task, const char *path, struct stat *status,
                         struct buffer *file, struct error *err)
{
    AUTO_CLOSE int fd = file_work_open_file(task->work, path, status, err);

    if (fd < 0)
        return -1;

    size_t size = (size_t)status->st_size;
    if (size > CONTENTS_MAX_BYTES) {
        error_set(err, ERROR_TOO_LARGE, "\"%.512s\" is over %zu MiB", path,
                  CONTENTS_MAX_BYTES / MIB);
        return -1;
    }
    return share_grow(&task->share, size, err) && file_work_read(task->work, fd, 0, size, file, err)
               ? fd_take(&fd)
               : -1;
}

static bool get_notebook(struct task *task, struct model *model, struct error *err)
{
    AUTO_BUFFER struct buffer buffer = {0};
    AUTO_CLOSE int fd = read_notebook(task, task->path, &model->facts.status, &buffer, err);
    struct bytes file = buffer_bytes(&buffer);
    crypto_hash_sha256_state state;

    if (fd < 0 || !share_grow(&task->share, document_room_bytes(file), err))
        return false;
    model->format = "json";
    model_open(model, &task->answer);
    members_add_key(&task->answer, "content");
    if (!document_from_file(file, trust_check(task, fd, file), &task->answer, err)) {
        task->bad_request = utf8_is_valid(file) ? NULL : "bad format";
        return error_wrap(err, "\"%.512s\" is unreadable", task->path);
    }
    crypto_hash_sha256_init(&state);
    if (task->wants_hash)
        crypto_hash_sha256_update(&state, (const unsigned char *)file.data, file.len);
    model_close(task->wants_hash ? finish_hash(&state).text : NULL, &task->answer);
    return true;
}

bool reading_trust(struct task *task, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer file = {0};
    struct file_facts facts;

    if (!file_work_inspect(task->work, path, &facts, err))
        return false;
    if (!facts.is_writable)
        return error_set(err, ERROR_FORBIDDEN, "\"%.512s\" is read-only", path);

    AUTO_CLOSE int fd = read_notebook(task, path, &facts.status, &file, err);
    return fd >= 0 &&
           (trust_sign(task, fd, buffer_bytes(&file)) ||
            error_set(err, ERROR_UNSUPPORTED, "its file system cannot keep a signature"));
}

/* A file's content is encoded a piece at a time, as its client takes it. */
struct file_reading {
    int fd;
    int64_t offset;
    int64_t size;
    bool is_text;
    crypto_hash_sha256_state hash;
    struct buffer piece;
};

static void reading_free(void *context)
{
    struct file_reading *reading = context;

    fd_close(&reading->fd);
    buffer_clear(&reading->piece);
    free(reading);
}

/* A piece of text ends on a whole character, unless it is the last. */
static bool read_piece(struct task *task, struct file_reading *reading, struct error *err)
{
    size_t len = MIN(PIECE_BYTES, (size_t)(reading->size - reading->offset));

    reading->piece.len = 0;
    if (!file_work_read(task->work, reading->fd, reading->offset, len, &reading->piece, err))
        return false;
    if (reading->piece.len < len)
        return error_set(err, ERROR_CONFLICT, "\"%.512s\" shrank while it was read", task->path);
    if (reading->is_text && reading->offset + (int64_t)len < reading->size)
        reading->piece.len -= utf8_unfinished_len(buffer_bytes(&reading->piece));
    reading->offset += (int64_t)reading->piece.len;
    return true;
}

static bool choose_format(struct task *task, struct file_reading *reading, struct error *err)
{
    reading->is_text = !task->format || strcmp(task->format, "text") == 0;
    while (reading->is_text && reading->offset < reading->size) {
        if (!read_piece(task, reading, err))
            return false;
        reading->is_text = utf8_is_valid(buffer_bytes(&reading->piece));
    }
    reading->offset = 0;
    if (reading->is_text || !task->format || strcmp(task->format, "text") != 0)
        return true;
    task->bad_request = "bad format";
    return error_set(err, ERROR_INVALID, "\"%.512s\" is not UTF-8", task->path);
}

static bool encode_piece(struct task *task, const struct file_reading *reading, struct error *err)
{
    struct bytes piece = buffer_bytes(&reading->piece);
    AUTO_BUFFER struct buffer string = {0};

    if (!reading->is_text) {
        base64_encode(piece, &task->answer);
        return true;
    }
    if (!utf8_is_valid(piece))
        return error_set(err, ERROR_CONFLICT, "\"%.512s\" changed while it was read", task->path);
    json_raw_add_string(&string, piece);
    buffer_append(&task->answer, json_raw_inside(buffer_bytes(&string)));
    return true;
}

static bool continue_file(struct task *task, struct error *err)
{
    struct file_reading *reading = task->reading;

    do {
        if (!read_piece(task, reading, err) ||
            (task->wants_content && !encode_piece(task, reading, err)))
            return false;
        if (task->wants_hash)
            crypto_hash_sha256_update(&reading->hash,
                                      (const unsigned char *)buffer_bytes(&reading->piece).data,
                                      reading->piece.len);
    } while (!task->wants_content && reading->offset < reading->size);

    if (reading->offset < reading->size) {
        task->more = continue_file;
        return true;
    }
    buffer_add(&task->answer, task->wants_content ? "\"" : "null");
    model_close(task->wants_hash ? finish_hash(&reading->hash).text : NULL, &task->answer);
    return true;
}

static bool get_file(struct task *task, struct model *model, struct error *err)
{
    struct file_reading *reading = alloc_zeroed(sizeof(*reading));

    task->reading = reading;
    task->reading_free = reading_free;
    reading->fd = file_work_open_file(task->work, task->path, &model->facts.status, err);
    if (reading->fd < 0)
        return false;
    reading->size = model->facts.status.st_size;
    if (reading->size > MAX_FILE_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "\"%.512s\" is over 4 GiB: fetch it from /files",
                         task->path);

    /* An escape takes up to six bytes, and the string is there twice. */
    if (!share_grow(&task->share, 13 * MIN((size_t)reading->size, PIECE_BYTES), err) ||
        (task->wants_content && !choose_format(task, reading, err)))
        return false;
    if (task->wants_content) {
        model->format = reading->is_text ? "text" : "base64";
        model->mimetype = reading->is_text ? "text/plain" : "application/octet-stream";
    }
    crypto_hash_sha256_init(&reading->hash);
    model_open(model, &task->answer);
    members_begin(&task->answer, "content", task->wants_content ? "\"" : "");
    return continue_file(task, err);
}

static bool check_type(struct task *task, bool is_directory, struct error *err)
{
    if (!task->type || is_directory == (strcmp(task->type, "directory") == 0))
        return true;
    task->bad_request = "bad type";
    return error_set(err, ERROR_INVALID, "\"%.512s\" is %s directory", task->path,
                     is_directory ? "a" : "not a");
}

static bool describe(struct task *task, struct model *model, struct error *err)
{
    bool is_directory = S_ISDIR(model->facts.status.st_mode);
    bool is_notebook = task->type ? strcmp(task->type, "notebook") == 0
                                  : bytes_ends_with(bytes_of(task->path), ".ipynb");

    model->type = is_notebook ? "notebook" : "file";
    if (!check_type(task, is_directory, err))
        return false;
    if (task->wants_content && is_directory)
        return get_directory(task, model, err);
    if (task->wants_content && is_notebook)
        return get_notebook(task, model, err);
    if (task->wants_content || (task->wants_hash && !is_directory))
        return get_file(task, model, err);
    model_write(model, &task->answer);
    return true;
}

bool reading_get(struct task *task, struct error *err)
{
    struct model model = {.path = task->path};

    if (!file_work_inspect(task->work, task->path, &model.facts, err) ||
        !describe(task, &model, err))
        return false;
    task->modified_us = model_modified_us(&model.facts.status);
    task_note(task, "get", task->path, NULL);
    return true;
}
