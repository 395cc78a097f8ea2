#include "gateway/fronts/v1/files.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "sessions/workspace/public.h"

/* Joins a request's body to an upload, and lets the disk set the pace. */
struct intake {
    struct http_request *request;
    struct upload *upload;
    bool has_begun;
};

static void on_data(void *context, struct bytes piece)
{
    struct intake *intake = context;

    upload_write(intake->upload, piece);
    if (!upload_has_room(intake->upload))
        http_request_pause_body(intake->request);
}

static void on_end(void *context)
{
    struct intake *intake = context;

    upload_finish(intake->upload);
}

/* The body is asked for only now, so that a client that waits for 100 Continue sends nothing in
 * vain. */
static void on_room(void *context)
{
    static const struct http_body_handlers handlers = {on_data, on_end};
    struct intake *intake = context;

    if (intake->has_begun)
        http_request_resume_body(intake->request);
    else
        http_request_stream_body(intake->request, &handlers, intake);
    intake->has_begun = true;
}

static void on_stored(void *context, const struct file_entry *entry, bool is_new)
{
    AUTO_FREE struct intake *intake = context;

    http_respond_json(intake->request, is_new ? 201 : 200, v1_files_entry(entry));
}

static void on_failed(void *context, const struct error *err)
{
    AUTO_FREE struct intake *intake = context;

    file_answer_failure(intake->request, err);
}

static void on_cancel(void *context)
{
    AUTO_FREE struct intake *intake = context;

    upload_cancel(intake->upload);
}

/* Either header would otherwise lead to a file with other bytes than the client meant. */
static bool check_headers(const struct http_request *request, struct error *err)
{
    const char *coding = http_request_header(request, "Content-Encoding");

    if (http_request_header(request, "Content-Range"))
        return error_set(err, ERROR_INVALID, "Content-Range is not supported: send the whole file");
    return !coding || strcasecmp(coding, "identity") == 0 ||
           error_set(err, ERROR_INVALID,
                     "Content-Encoding is not supported: send the file as it is");
}

bool v1_files_upload(const struct call *call, const struct workspace *workspace, struct error *err)
{
    static const struct upload_handlers handlers = {on_room, on_stored, on_failed};
    AUTO_FREE struct intake *intake = alloc_zeroed(sizeof(*intake));
    const char *digits = http_request_query(call->request, "mode");
    mode_t mode = 0;

    if (!check_headers(call->request, err) || (digits && !v1_files_read_mode(digits, &mode, err)))
        return false;
    intake->request = call->request;
    intake->upload = upload_start(workspace, call->path, http_request_content_length(call->request),
                                  &handlers, intake, err);
    if (!intake->upload)
        return false;
    if (digits)
        upload_set_mode(intake->upload, mode);
    http_request_on_cancel(call->request, on_cancel, TAKE(intake));
    return true;
}
