#include "sessions/session/ops/input_files.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "sessions/session/ops/internal.h"
#include "sessions/session/private.h"

struct buffer *input_files_add(struct input_files *files, const char *path)
{
    files->items = alloc_resize(files->items, files->count + 1, sizeof(*files->items));
    files->items[files->count] = (struct input_file){.path = alloc_string(path)};
    return &files->items[files->count++].content;
}

void input_files_clear(struct input_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        free(files->items[i].path);
        buffer_clear(&files->items[i].content);
    }
    free(files->items);
    *files = (struct input_files){0};
}

struct writing {
    struct pending base;
    struct manager *manager;
    struct uuid id;
    struct input_files files;
    size_t written;
    struct upload *upload;
};

static void give_up(struct pending *pending)
{
    struct writing *writing = (struct writing *)pending;
    struct session *session = manager_find_session(writing->manager, writing->id.text);

    upload_cancel(writing->upload);
    input_files_clear(&writing->files);
    if (session)
        session_abandon(session, "its input files were not written");
}

static void on_failed(void *context, const struct error *failure)
{
    struct writing *writing = context;
    struct error err = *failure;

    writing->upload = NULL;
    error_wrap(&err, "\"files\"");
    give_up(&writing->base);
    pending_finish(&writing->base, &(struct outcome){.failure = &err});
}

static void on_stored(void *context, const struct file_entry *entry, bool is_new);

static bool write_next(struct writing *writing, struct session *session, struct error *err)
{
    static const struct upload_handlers handlers = {.on_stored = on_stored, .on_failed = on_failed};
    const struct record *record = session_record(session);
    const struct input_file *file = &writing->files.items[writing->written];
    AUTO_WORKSPACE struct workspace workspace =
        workspace_of(writing->manager->workspaces, record, session->profile);

    ops_audit_file_change(audit_on(record, session_owner(session)),
                          (struct file_change){"PUT", file->path, .workspace = record->workspace});
    writing->upload =
        upload_start(&workspace, file->path, file->content.len, &handlers, writing, err);
    if (!writing->upload)
        return false;
    upload_write(writing->upload, buffer_bytes(&file->content));
    upload_finish(writing->upload);
    return true;
}

static void on_stored(void *context, const struct file_entry *entry, bool is_new)
{
    struct writing *writing = context;
    struct session *session = ops_running(writing->manager, writing->id.text);
    struct error err;

    if (!session) {
        error_set(&err, ERROR_CONFLICT, "the session ended before they were written");
        on_failed(writing, &err);
    } else if (++writing->written == writing->files.count) {
        input_files_clear(&writing->files);
        pending_finish(&writing->base, &(struct outcome){.session = session});
    } else if (!write_next(writing, session, &err)) {
        on_failed(writing, &err);
    }
}

struct pending *ops_write_input_files(struct manager *manager, struct session *session,
                                      struct input_files *files, struct error *err)
{
    struct writing *writing = pending_new(sizeof(*writing), give_up);

    writing->manager = manager;
    writing->id = session_record(session)->id;
    writing->files = *files;
    *files = (struct input_files){0};
    if (write_next(writing, session, err))
        return &writing->base;
    error_wrap(err, "\"files\"");
    pending_cancel(&writing->base);
    return NULL;
}
