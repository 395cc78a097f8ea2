/* Reading and writing whole files. */

#include <stdlib.h>

#include "gateway/fronts/common/file_download.h"
#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/entries.h"
#include "gateway/fronts/e2b/lease.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/upload_body.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/session/public.h"
#include "sessions/workspace/public.h"

enum {
    MAX_FILES = 10000
};

/* Stores a body's files one after another, and lets the disk set the pace. */
struct intake {
    struct http_request *request;
    struct upload_body *upload_body;
    bool body_ended;

    struct workspace workspace;
    struct profile *profile;
    struct uuid sandbox;
    const struct owner *owner;
    const char *path; /* from the URL, in place of the file's own name; or NULL */
    struct upload *upload;
    bool is_storing;
    json_t *written;
};

static void intake_free(void *context)
{
    struct intake *intake = context;

    upload_cancel(intake->upload);
    upload_body_free(intake->upload_body);
    profile_release(intake->profile);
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
    json_array_append_new(intake->written, entry_written_model(entry));
    advance(intake);
}

static void on_failed(void *context, const struct error *err)
{
    struct intake *intake = context;

    intake->upload = NULL;
    fail(intake, err);
}

static bool begin_file(struct intake *intake, struct bytes name, struct error *err)
{
    static const struct upload_handlers handlers = {advance, on_stored, on_failed};
    size_t count = json_array_size(intake->written);

    if (count == MAX_FILES)
        return error_set(err, ERROR_TOO_LARGE, "one request writes at most %d files", MAX_FILES);
    if (intake->path && count > 0)
        return error_set(err, ERROR_INVALID, "with \"path\" in the URL, send only one file");
    if (!intake->path && name.len == 0)
        return error_set(err, ERROR_INVALID, "give \"path\" in the URL, or a filename in the form");

    AUTO_FREE char *path = entry_resolve_path(intake->profile, intake->path ?: name.data, err);
    if (!path)
        return false;
    ops_audit_file_change(
        (struct audit_subject){intake->owner->name, intake->owner->name, intake->sandbox.text},
        (struct file_change){.method = "PUT", .path = path});
    intake->upload = upload_start(&intake->workspace, path, 0, &handlers, intake, err);
    return intake->upload != NULL;
}

static bool conclude(struct intake *intake, struct error *err)
{
    if (json_array_size(intake->written) == 0)
        return error_set(err, ERROR_INVALID, "the form has no part named \"file\"");
    http_respond_json(intake->request, 200, TAKE(intake->written));
    intake_free(intake);
    return true;
}

static bool take_steps(struct intake *intake, struct error *err)
{
    while (!intake->upload || (!intake->is_storing && upload_has_room(intake->upload))) {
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

static bool write_files(const struct call *call, struct error *err)
{
    static const struct http_body_handlers handlers = {on_data, on_end};
    const struct lease *lease = call->subject;
    const char *path = http_request_query(call->request, "path");
    struct upload_body *upload_body =
        upload_body_new(http_request_header(call->request, "Content-Type"),
                        http_request_header(call->request, "Content-Encoding"), err);

    if (!upload_body)
        return false;

    struct intake *intake = alloc_zeroed(sizeof(*intake));
    *intake = (struct intake){.request = call->request,
                              .upload_body = upload_body,
                              .workspace = e2b_workspace(call),
                              .profile = profile_retain(session_share_profile(e2b_session(call))),
                              .sandbox = lease->id,
                              .owner = lease->owner,
                              .path = path && path[0] ? path : NULL,
                              .written = json_array()};
    http_request_on_cancel(call->request, intake_free, intake);
    http_request_stream_body(call->request, &handlers, intake);
    return true;
}

static bool refuse_directory(const struct call *call, const struct workspace *workspace,
                             struct error *err)
{
    return error_set(err, ERROR_INVALID, "\"%.512s\" is a directory", call->path);
}

static bool read_file(const struct call *call, struct error *err)
{
    AUTO_FREE char *path = entry_resolve_path(session_profile(e2b_session(call)),
                                              http_request_query(call->request, "path") ?: "", err);
    AUTO_WORKSPACE struct workspace workspace = e2b_workspace(call);

    return path && file_download_answer(&(struct call){.request = call->request, .path = path},
                                        &workspace, refuse_directory, err);
}

static struct destination locate_signer(const struct call *call, struct bytes body)
{
    bool is_signed = http_request_query(call->request, "signature");

    return (struct destination){.kind = is_signed ? DESTINATION_SIGNER : DESTINATION_HERE};
}

static const struct placement by_signature = {.locate = locate_signer, .is_checked_late = true};

const struct route e2b_transfer_routes[] = {
    {"GET", "/files", 0, read_file, &by_signature},
    {"POST", "/files", 0, write_files, &by_signature},
    {0},
};
