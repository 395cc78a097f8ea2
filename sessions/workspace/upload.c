#include "sessions/workspace/upload.h"

#include "protocol/base/buffer.h"
#include "sessions/workspace/draft.h"
#include "sessions/workspace/space.h"

#define MAX_WAITING_BYTES (256 * KIB)

struct upload {
    struct job job;
    const struct upload_handlers *handlers;
    void *context;
    struct buffer waiting;
    bool is_open;
    bool is_complete;
    struct draft_ending ending;
    struct string_list labels;

    /* The steps' own. */
    struct buffer writing;
    struct draft *draft;
    uint64_t expected_bytes;
    struct file_entry entry;
    bool is_new;
};

static void clear(struct job *job)
{
    struct upload *upload = (struct upload *)job;

    draft_free(upload->draft);
    string_list_clear(&upload->labels);
    buffer_clear(&upload->waiting);
    buffer_clear(&upload->writing);
}

static bool open_draft(struct job *job, struct error *err)
{
    const struct upload *upload = (struct upload *)job;

    return draft_open(upload->draft, &job->reach, job->path, upload->expected_bytes, err);
}

static bool write_piece(struct job *job, struct error *err)
{
    struct upload *upload = (struct upload *)job;
    struct bytes piece = buffer_bytes(&upload->writing);

    upload->writing.len = 0;
    return draft_write(upload->draft, &job->reach, piece, err);
}

static bool store(struct job *job, struct error *err)
{
    struct upload *upload = (struct upload *)job;

    return draft_store(upload->draft, &job->reach, job->path, upload->ending, &upload->entry.status,
                       &upload->is_new, err);
}

static void on_stored(struct job *job, const struct error *err)
{
    struct upload *upload = (struct upload *)job;

    if (err)
        upload->handlers->on_failed(upload->context, err);
    else
        upload->handlers->on_stored(upload->context, &upload->entry, upload->is_new);
    job_drop(job);
}

static void on_step(struct job *job, const struct error *err);

static void advance(struct upload *upload)
{
    if (upload->job.is_running)
        return;
    if (upload->waiting.len > 0) {
        struct buffer spent = upload->writing;

        upload->writing = upload->waiting;
        upload->waiting = spent;
        job_run(&upload->job, write_piece, on_step);
    } else if (upload->is_complete) {
        job_run(&upload->job, store, on_stored);
    }
}

static void on_step(struct job *job, const struct error *err)
{
    struct upload *upload = (struct upload *)job;
    bool had_room = upload_has_room(upload);

    if (err) {
        on_stored(job, err);
        return;
    }
    upload->is_open = true;
    advance(upload);
    if (!had_room && !upload->is_complete && upload->handlers->on_room)
        upload->handlers->on_room(upload->context);
}

struct upload *upload_start(const struct workspace *workspace, const char *path,
                            uint64_t expected_bytes, const struct upload_handlers *handlers,
                            void *context, struct error *err)
{
    struct upload *upload = job_new(sizeof(*upload), workspace, path, clear, err);

    if (!upload)
        return NULL;

    upload->handlers = handlers;
    upload->context = context;
    upload->draft = draft_new(&upload->job, space_retain(workspace->host, workspace->directory),
                              workspace->limit_bytes);
    upload->expected_bytes = expected_bytes;
    upload->entry.path = upload->job.path;
    job_run(&upload->job, open_draft, on_step);
    return upload;
}

void upload_set_mode(struct upload *upload, mode_t mode)
{
    upload->ending.has_mode = true;
    upload->ending.mode = mode;
}

void upload_set_labels(struct upload *upload, const struct string_list *labels)
{
    string_list_extend(&upload->labels, labels);
    upload->ending.labels = &upload->labels;
}

bool upload_has_room(const struct upload *upload)
{
    return upload->is_open && upload->waiting.len < MAX_WAITING_BYTES;
}

void upload_write(struct upload *upload, struct bytes bytes)
{
    buffer_append(&upload->waiting, bytes);
    advance(upload);
}

void upload_finish(struct upload *upload)
{
    upload->is_complete = true;
    advance(upload);
}

void upload_cancel(struct upload *upload)
{
    if (upload)
        job_drop(&upload->job);
}
