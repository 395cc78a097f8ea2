#include "gateway/fronts/common/file_download.h"

#include <errno.h>
#include <stdlib.h>

#include "gateway/http/range.h"
#include "gateway/http/response.h"
#include "gateway/http/stream.h"
#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "sessions/workspace/public.h"

#define SHOWN_POLICY                                                                 \
    "sandbox; default-src 'none'; img-src data:; media-src 'self' data:; style-src " \
    "'unsafe-inline'"

/* Joins a download to an answer's body, and lets the client set the pace. */
struct delivery {
    struct http_request *request; /* until the head is sent */
    struct http_stream *body;     /* from then on */
    struct download *download;
    int64_t offset;
    int64_t end;
    bool is_reading;
    const char *type;
    bool is_shown; /* a browser may show it, and not only save it */

    char *path;
    struct workspace workspace;
    bool (*on_directory)(const struct call *call, const struct workspace *workspace,
                         struct error *err);
};

static void delivery_free(void *context)
{
    struct delivery *delivery = context;

    download_close(delivery->download);
    workspace_clear(&delivery->workspace);
    free(delivery->path);
    free(delivery);
}

static void advance(void *context)
{
    struct delivery *delivery = context;

    if (delivery->offset == delivery->end) {
        http_stream_end(delivery->body);
        delivery_free(delivery);
    } else if (!delivery->is_reading && http_stream_is_writable(delivery->body)) {
        delivery->is_reading = true;
        download_read(delivery->download, delivery->offset, delivery->end - delivery->offset);
    }
}

static void on_piece(void *context, struct bytes piece)
{
    struct delivery *delivery = context;

    http_stream_write(delivery->body, piece);
    delivery->offset += (int64_t)piece.len;
    delivery->is_reading = false;
    advance(delivery);
}

/* The tag lets a client that resumes make sure of getting the rest of the same file. */
static struct http_range choose_range(struct http_request *request, const struct stat *status)
{
    AUTO_FREE char *tag = alloc_format("\"%llx-%llx-%llx.%lx\"", (long long)status->st_ino,
                                       (long long)status->st_size,
                                       (long long)status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
    bool is_same = strcmp(http_request_header(request, "If-Range") ?: tag, tag) == 0;
    struct http_range range =
        http_range_choose(is_same ? http_request_header(request, "Range") : NULL, status->st_size);
    AUTO_FREE char *part =
        range.status == 206
            ? alloc_format("bytes %lld-%lld/%lld", (long long)range.start,
                           (long long)(range.start + range.length - 1), (long long)status->st_size)
            : alloc_format("bytes */%lld", (long long)status->st_size);

    http_response_header(request, "ETag", tag);
    http_response_header(request, "Accept-Ranges", "bytes");
    if (range.status != 200)
        http_response_header(request, "Content-Range", part);
    return range;
}

static void on_open(void *context, const struct file_entry *entry)
{
    static const struct http_stream_handlers handlers = {advance, delivery_free};
    struct delivery *delivery = context;
    struct http_request *request = TAKE(delivery->request);
    struct http_range range = choose_range(request, &entry->status);

    if (range.status == 416) {
        http_respond_problem(request, 416, "invalid_range", "the file has only %lld bytes",
                             (long long)entry->status.st_size);
        delivery_free(delivery);
        return;
    }
    /* A kernel wrote these bytes, so a browser must run none of them, nor give them our origin. */
    if (!delivery->is_shown)
        http_response_header(request, "Content-Disposition", "attachment");
    http_response_header(request, "Content-Security-Policy",
                         delivery->is_shown ? SHOWN_POLICY : "sandbox; default-src 'none'");
    http_response_header(request, "Cache-Control", "no-store");
    delivery->offset = range.start;
    delivery->end = range.start + range.length;
    delivery->body = http_respond_stream(request, range.status, delivery->type, range.length,
                                         &handlers, delivery);
    advance(delivery);
}

static void on_failed(void *context, const struct error *err)
{
    struct delivery *delivery = context;
    struct call call = {.request = delivery->request, .path = delivery->path};
    struct error refusal;

    if (delivery->body)
        http_stream_abort(delivery->body);
    else if (err->errnum != EISDIR || !delivery->on_directory)
        file_answer_failure(call.request, err);
    else if (!delivery->on_directory(&call, &delivery->workspace, &refusal))
        file_answer_failure(call.request, &refusal);
    delivery_free(delivery);
}

static const struct download_handlers download_handlers = {on_open, on_piece, on_failed};

static bool begin(struct delivery *delivery)
{
    if (!delivery->download) {
        delivery_free(delivery);
        return false;
    }
    http_request_on_cancel(delivery->request, delivery_free, delivery);
    return true;
}

bool file_download_answer(const struct call *call, const struct workspace *workspace,
                          bool (*on_directory)(const struct call *call,
                                               const struct workspace *workspace,
                                               struct error *err),
                          struct error *err)
{
    struct delivery *delivery = alloc_zeroed(sizeof(*delivery));

    *delivery = (struct delivery){
        .request = call->request,
        .download = download_open(workspace, call->path, &download_handlers, delivery, err),
        .type = "application/octet-stream",
        .path = alloc_string(call->path),
        .workspace = workspace_copy(workspace),
        .on_directory = on_directory,
    };
    return begin(delivery);
}

static bool refuse_directory(const struct call *call, const struct workspace *workspace,
                             struct error *err)
{
    return error_set(err, ERROR_FORBIDDEN, "that is a directory, and not a file");
}

bool file_download_answer_typed(const struct call *call, const struct workspace *workspace,
                                const char *type, bool is_shown, struct error *err)
{
    struct delivery *delivery = alloc_zeroed(sizeof(*delivery));

    *delivery = (struct delivery){
        .request = call->request,
        .download = download_open(workspace, call->path, &download_handlers, delivery, err),
        .type = type,
        .is_shown = is_shown,
        .on_directory = refuse_directory,
    };
    return begin(delivery);
}

bool file_download_answer_own(const struct call *call, const struct workspace *workspace, int fd,
                              const char *type, struct error *err)
{
    struct delivery *delivery = alloc_zeroed(sizeof(*delivery));

    *delivery = (struct delivery){
        .request = call->request,
        .download = download_open_own(workspace, fd, &download_handlers, delivery, err),
        .type = type,
    };
    return begin(delivery);
}

void file_answer_failure(struct http_request *request, const struct error *err)
{
    if (err->kind == ERROR_FAILED)
        log_error(NULL, "%s of a file: %s", http_request_method(request), err->message);
    http_respond_error(request, err);
}
