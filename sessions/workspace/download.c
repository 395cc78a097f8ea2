#include "sessions/workspace/download.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "sessions/workspace/job.h"
#include "sessions/workspace/place.h"

#define MAX_PIECE_BYTES (256 * KIB)

struct download {
    struct job job;
    const struct download_handlers *handlers;
    void *context;
    int fd;
    struct file_entry entry;
    int64_t offset;
    char *piece;
    size_t piece_len;
};

static void clear(struct job *job)
{
    struct download *download = (struct download *)job;

    fd_close(&download->fd);
    free(download->piece);
}

static bool open_file(struct job *job, struct error *err)
{
    struct download *download = (struct download *)job;

    download->fd = place_open_file(&job->reach, job->path, &download->entry.status, err);
    return download->fd >= 0;
}

static void on_opened(struct job *job, const struct error *err)
{
    struct download *download = (struct download *)job;

    if (err)
        download->handlers->on_failed(download->context, err);
    else
        download->handlers->on_open(download->context, &download->entry);
}

static bool read_piece(struct job *job, struct error *err)
{
    struct download *download = (struct download *)job;
    ssize_t len = pread(download->fd, download->piece, download->piece_len, download->offset);

    if (len < 0)
        return place_explain(err, job->path);
    download->piece_len = (size_t)len;
    return len > 0 || error_set(err, ERROR_CONFLICT, "\"%.512s\" has shrunk", job->path);
}

static void on_read(struct job *job, const struct error *err)
{
    struct download *download = (struct download *)job;

    if (err)
        download->handlers->on_failed(download->context, err);
    else
        download->handlers->on_piece(download->context,
                                     (struct bytes){download->piece, download->piece_len});
}

static struct download *download_new(const struct workspace *workspace, const char *path,
                                     const struct download_handlers *handlers, void *context,
                                     struct error *err)
{
    struct download *download = job_new(sizeof(*download), workspace, path, clear, err);

    if (!download)
        return NULL;
    download->handlers = handlers;
    download->context = context;
    download->fd = -1;
    download->entry.path = download->job.path;
    return download;
}

struct download *download_open(const struct workspace *workspace, const char *path,
                               const struct download_handlers *handlers, void *context,
                               struct error *err)
{
    struct download *download = download_new(workspace, path, handlers, context, err);

    if (download)
        job_run(&download->job, open_file, on_opened);
    return download;
}

static bool describe_own(struct job *job, struct error *err)
{
    struct download *download = (struct download *)job;

    return fstat(download->fd, &download->entry.status) == 0 || error_errno(err, "open the file");
}

struct download *download_open_own(const struct workspace *workspace, int fd,
                                   const struct download_handlers *handlers, void *context,
                                   struct error *err)
{
    struct download *download = download_new(workspace, "", handlers, context, err);

    if (download) {
        download->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        job_run(&download->job, describe_own, on_opened);
    }
    return download;
}

void download_read(struct download *download, int64_t offset, int64_t max_bytes)
{
    if (!download->piece)
        download->piece = alloc_resize(NULL, MAX_PIECE_BYTES, 1);
    download->offset = offset;
    download->piece_len = MIN((size_t)max_bytes, MAX_PIECE_BYTES);
    job_run(&download->job, read_piece, on_read);
}

void download_close(struct download *download)
{
    if (download)
        job_drop(&download->job);
}
