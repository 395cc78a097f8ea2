#include "gateway/fronts/e2b/intake.h"

#include <stdlib.h>

#include "gateway/fronts/common/file_download.h"
#include "protocol/base/alloc.h"

enum {
    MAX_FILES = 10000
};

struct intake {
    struct http_request *request;
    struct upload_body *upload_body;
    bool body_ended;

    struct intake_plan plan;
    struct string_list texts; /* those of the plan */
    struct workspace workspace;
    struct string_list labels;

    char *path;               /* of the present file */
    struct pending *readying; /* of the jail, for that file */
    struct upload *upload;
    bool is_storing;
    json_t *written;
};

static void intake_free(void *context)
{
    struct intake *intake = context;

    upload_cancel(intake->upload);
    upload_body_free(intake->upload_body);
    pending_cancel(intake->readying);
    string_list_clear(&intake->texts);
    string_list_clear(&intake->labels);
    free(intake->path);
    workspace_clear(&intake->workspace);
    json_decref(intake->written);
    free(intake);
}

static void fail(struct intake *intake, const struct error *err)
{
    file_answer_failure(intake->request, err);
    intake_free(intake);
}

static void advance(void *context);

static void on_stored(void *context, const struct file_entry *entry, bool is_new)
{
    struct intake *intake = context;

    intake->upload = NULL;
    intake->is_storing = false;
    json_array_append_new(intake->written, intake->plan.describe(entry, &intake->labels));
    advance(intake);
}

static void on_failed(void *context, const struct error *err)
{
    struct intake *intake = context;

    intake->upload = NULL;
    fail(intake, err);
}

static void on_ready(const struct outcome *outcome, void *context);

static bool open_file(struct intake *intake, struct error *err)
{
    static const struct upload_handlers handlers = {advance, on_stored, on_failed};
    const struct intake_plan *plan = &intake->plan;
    struct session *session = plan->sandbox ? ops_running(plan->e2b->manager, plan->sandbox) : NULL;
    enum jail_need need;

    if (session && entry_must_wait(session, intake->path, true, &need)) {
        intake->readying = ops_ready_jail(session, plan->owner, need, err);
        if (intake->readying)
            pending_then(intake->readying, on_ready, intake);
        return intake->readying != NULL;
    }
    if (session)
        intake->workspace.system = sandbox_system(session_sandbox(session));
    ops_audit_file_change(
        (struct audit_subject){plan->owner->name, plan->owner->name, plan->sandbox},
        (struct file_change){"PUT", intake->path, .workspace = plan->volume});
    intake->upload = upload_start(&intake->workspace, intake->path, 0, &handlers, intake, err);
    if (!intake->upload)
        return false;
    upload_set_labels(intake->upload, &intake->labels);
    if (plan->mode >= 0)
        upload_set_mode(intake->upload, (mode_t)plan->mode);
    return true;
}

static void on_ready(const struct outcome *outcome, void *context)
{
    struct intake *intake = context;
    struct error err;

    intake->readying = NULL;
    if (outcome->failure || !open_file(intake, &err))
        fail(intake, outcome->failure ?: &err);
}

static bool begin_file(struct intake *intake, struct bytes name, struct error *err)
{
    const struct intake_plan *plan = &intake->plan;
    size_t count = json_array_size(intake->written);

    if (count == MAX_FILES)
        return error_set(err, ERROR_TOO_LARGE, "one request writes at most %d files", MAX_FILES);
    if (plan->path && count > 0)
        return error_set(err, ERROR_INVALID, "with \"path\" in the URL, send only one file");
    if (!plan->path && name.len == 0)
        return error_set(err, ERROR_INVALID, "give \"path\" in the URL, or a filename in the form");
    free(intake->path);
    intake->path = plan->sandbox ? entry_resolve_path(plan->origin, plan->path ?: name.data)
                                 : alloc_string(plan->path);
    return open_file(intake, err);
}

static bool conclude(struct intake *intake, struct error *err)
{
    if (json_array_size(intake->written) == 0)
        return error_set(err, ERROR_INVALID, "the form has no part named \"file\"");
    intake->plan.answer(intake->request, intake->written);
    intake_free(intake);
    return true;
}

static bool take_steps(struct intake *intake, struct error *err)
{
    while (intake->upload ? !intake->is_storing && upload_has_room(intake->upload)
                          : !intake->readying) {
        struct bytes bytes;
        enum part_step step = upload_body_next(intake->upload_body, &bytes, err);

        if (step == PARTS_FAILED || (step == PART_BEGINS && !begin_file(intake, bytes, err)))
            return false;
        if (step == PARTS_OVER && intake->body_ended)
            return conclude(intake, err);
        if (step == PARTS_OVER || step == PARTS_HUNGRY) {
            http_request_resume_body(intake->request);
            return true;
        }
        if (step == PART_DATA)
            upload_write(intake->upload, bytes);
        intake->is_storing = step == PART_ENDS;
        if (intake->is_storing)
            upload_finish(intake->upload);
    }
    http_request_pause_body(intake->request);
    return true;
}

static void advance(void *context)
{
    struct error err;

    if (!take_steps(context, &err))
        fail(context, &err);
}

static void on_data(void *context, struct bytes piece)
{
    struct intake *intake = context;

    upload_body_feed(intake->upload_body, piece);
    advance(intake);
}

static void on_end(void *context)
{
    struct intake *intake = context;

    intake->body_ended = true;
    upload_body_end(intake->upload_body);
    advance(intake);
}

static const char *keep(struct intake *intake, const char *text)
{
    if (!text)
        return NULL;
    string_list_add(&intake->texts, text);
    return intake->texts.items[intake->texts.count - 1];
}

void intake_start(struct http_request *request, struct upload_body *upload_body,
                  const struct intake_plan *plan)
{
    static const struct http_body_handlers handlers = {on_data, on_end};
    struct intake *intake = alloc_zeroed(sizeof(*intake));

    *intake = (struct intake){.request = request,
                              .upload_body = upload_body,
                              .plan = *plan,
                              .workspace = workspace_copy(plan->workspace),
                              .written = json_array()};
    intake->plan.sandbox = keep(intake, plan->sandbox);
    intake->plan.volume = keep(intake, plan->volume);
    intake->plan.path = keep(intake, plan->path);
    intake->plan.origin =
        (struct path_origin){keep(intake, plan->origin.home), keep(intake, plan->origin.workdir)};
    if (plan->labels)
        string_list_extend(&intake->labels, plan->labels);
    http_request_on_cancel(request, intake_free, intake);
    http_request_stream_body(request, &handlers, intake);
}
