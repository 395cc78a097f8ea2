#include "gateway/fronts/jupyter/contents/task.h"

#include <sys/param.h>
#include <time.h>

#include "gateway/fronts/common/file_download.h"
#include "gateway/fronts/jupyter/events.h"
#include "gateway/fronts/jupyter/workspace_choice.h"
#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "gateway/http/stream.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"

#define PIECE_BYTES (256 * KIB)

static void release(void *context)
{
    struct task *task = context;

    if (task->reading)
        task->reading_free(task->reading);
    draft_free(task->upload.draft);
    buffer_clear(&task->body);
    buffer_clear(&task->answer);
    share_end(&task->share);
    string_list_clear(&task->mounts);
    free(task->owner);
    free(task->path);
    free(task->type);
    free(task->format);
    free(task->extension);
    free(task->other_path);
    free(task->location);
    free(task->action_path);
    free(task->source_path);
    free(task->workspace);
    free(task);
}

void task_close(struct task *task)
{
    file_work_close(task->work);
}

static void on_client_left(void *task)
{
    task_close(task);
}

char *task_clean_path(const char *path, struct error *err)
{
    AUTO_FREE char *relative = alloc_format("./%s", path);
    char *clean = place_clean_path(relative, &(struct jail_mounts){0}, err);

    /* jupyter_server says so of a path that leaves its root. */
    if (!clean)
        err->kind = strstr(path, "..") ? ERROR_NOT_FOUND : err->kind;
    return clean;
}

bool task_allows_hidden(const struct http_request *request)
{
    return strcmp(http_request_query(request, "hidden") ?: "", "1") == 0;
}

bool task_path_is_hidden(const char *path)
{
    return path[0] == '.' || strstr(path, "/.");
}

bool task_hides(const struct task *task, const char *path)
{
    return !task->allows_hidden && task_path_is_hidden(path);
}

void task_note(struct task *task, const char *action, const char *path, const char *source_path)
{
    task->action = action;
    alloc_replace(&task->action_path, path);
    alloc_replace(&task->source_path, source_path);
}

static void list_mounts(const struct jail_mounts *mounts, struct string_list *paths)
{
    for (size_t i = 0; i < mounts->count; i++) {
        const char *rest = path_beneath(JAIL_HOME, mounts->items[i].jail);

        if (rest && rest[0])
            string_list_add(paths, rest + 1);
    }
}

struct task *task_new(const struct call *call, struct error *err)
{
    struct contents *contents = call->front;
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_FREE char *path = task_clean_path(call->path, err);
    AUTO_FREE struct task *task = alloc_zeroed(sizeof(*task));

    if (!path || !workspace_choice_open(contents->registry, call, &workspace, err))
        return NULL;
    task->work = file_work_open(&workspace, release, task, err);
    if (!task->work)
        return NULL;
    task->owner = alloc_string(call->caller->name);
    share_begin(&task->share, contents->common, task->owner);
    list_mounts(&workspace.mounts, &task->mounts);
    task->path = TAKE(path);
    task->allows_hidden = task_allows_hidden(call->request);
    task->status = 200;
    task->modified_us = -1;
    task->contents = contents;
    task->workspace = alloc_string(workspace_choice_session(call->request)
                                       ?: workspace_choice_name(call->request));
    task->request = call->request;
    return TAKE(task);
}

static bool take_step(void *context, struct error *err)
{
    struct task *task = context;

    /* First, since a step may come to act as a mount's owner, who cannot read the key. */
    task->key = common_key(task->share.common);
    return task->step(task, err);
}

static void advance(void *context);

static void on_refilled(void *context, const struct error *err)
{
    struct task *task = context;

    task->is_running = false;
    if (err) {
        http_stream_abort(task->stream);
        task_close(task);
    } else {
        advance(task);
    }
}

static void advance(void *context)
{
    struct task *task = context;

    if (task->is_running)
        return;

    struct bytes answer = buffer_bytes(&task->answer);
    while (task->sent < answer.len && http_stream_is_writable(task->stream)) {
        size_t end = MIN(answer.len, task->sent + PIECE_BYTES);

        http_stream_write(task->stream, bytes_slice(answer, task->sent, end));
        task->sent = end;
    }
    if (task->sent < answer.len)
        return;
    if (!task->more) {
        http_stream_end(task->stream);
        task_close(task);
        return;
    }
    task->sent = task->answer.len = 0;
    task->step = TAKE(task->more);
    task->is_running = true;
    file_work_run(task->work, take_step, on_refilled);
}

static void add_headers(const struct task *task)
{
    time_t modified = (time_t)(task->modified_us / 1000000);
    char date[64];

    http_response_header(task->request, "Cache-Control", "no-store");
    if (task->modified_us >= 0 && strftime(date, sizeof(date), "%a, %d %b %Y %H:%M:%S GMT",
                                           gmtime_r(&modified, &(struct tm){0})))
        http_response_header(task->request, "Last-Modified", date);
    if (!task->location)
        return;

    AUTO_FREE char *path = http_target_escape_path(task->location);
    AUTO_FREE char *url =
        alloc_format("%s/api/contents/%s", task->contents->registry->base_url, path);
    http_response_header(task->request, "Location", url);
}

static void refuse(struct task *task, const struct error *err)
{
    if (task->bad_request)
        http_respond_problem(task->request, 400, task->bad_request, "%s", err->message);
    else
        file_answer_failure(task->request, err);
    task_close(task);
}

static void on_done(void *context, const struct error *err)
{
    static const struct http_stream_handlers handlers = {advance, on_client_left};
    struct task *task = context;

    if (err) {
        refuse(task, err);
        return;
    }
    unfinished_keep(&task->contents->unfinished, task->owner, task->workspace, task->path,
                    &task->upload);
    if (task->action)
        events_tell_of_contents(task->contents->registry, task->owner, task->workspace,
                                task->action, task->action_path, task->source_path);
    add_headers(task);
    if (!task->more && task->answer.len <= PIECE_BYTES) {
        http_respond(task->request, task->status, task->answer.len > 0 ? HTTP_JSON_TYPE : NULL,
                     buffer_bytes(&task->answer));
        task_close(task);
        return;
    }
    task->stream =
        http_respond_stream(TAKE(task->request), task->status, HTTP_JSON_TYPE,
                            task->more ? -1 : (int64_t)task->answer.len, &handlers, task);
    advance(task);
}

void task_run(struct task *task, task_step *step)
{
    task->step = step;
    http_request_on_cancel(task->request, on_client_left, task);
    file_work_run(task->work, take_step, on_done);
}

static bool check_body_size(uint64_t bytes, struct error *err)
{
    return bytes <= CONTENTS_MAX_BYTES ||
           error_set(err, ERROR_TOO_LARGE, "the body is over %zu MiB: send a file in chunks",
                     CONTENTS_MAX_BYTES / MIB);
}

static void on_data(void *context, struct bytes piece)
{
    struct task *task = context;
    size_t len = task->body.len + piece.len;
    size_t more_room = len > task->body_room ? len - task->body_room + PIECE_BYTES : 0;
    struct error err;

    if (!check_body_size(len, &err) || (more_room && !share_grow(&task->share, more_room, &err))) {
        refuse(task, &err);
        return;
    }
    task->body_room += more_room;
    buffer_append(&task->body, piece);
}

static void on_end(void *context)
{
    struct task *task = context;

    task->upload =
        unfinished_take(&task->contents->unfinished, task->owner, task->workspace, task->path);
    task_run(task, task->step);
}

void task_run_with_body(struct task *task, task_step *step)
{
    static const struct http_body_handlers handlers = {on_data, on_end};
    struct error err;

    if (!check_body_size(http_request_content_length(task->request), &err)) {
        refuse(task, &err);
        return;
    }
    task->step = step;
    http_request_on_cancel(task->request, on_client_left, task);
    http_request_stream_body(task->request, &handlers, task);
}
