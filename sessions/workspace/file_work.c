#include "sessions/workspace/file_work.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "sessions/workspace/job.h"
#include "sessions/workspace/space.h"

struct file_work {
    struct job job;
    struct space *space;
    int64_t limit_bytes;
    atomic_bool is_closed;
    bool (*step)(void *context, struct error *err);
    void (*done)(void *context, const struct error *err);
    void (*release)(void *context);
    void *context;
};

static void clear(struct job *job)
{
    struct file_work *work = (struct file_work *)job;

    work->release(work->context);
    space_release(work->space, 0, 0);
}

struct file_work *file_work_open(const struct workspace *workspace, void (*release)(void *context),
                                 void *context, struct error *err)
{
    struct file_work *work = job_new(sizeof(*work), workspace, "", clear, err);

    if (!work)
        return NULL;
    work->space = space_retain(workspace->host, workspace->directory);
    work->limit_bytes = workspace->limit_bytes;
    work->release = release;
    work->context = context;
    return work;
}

static bool take_step(struct job *job, struct error *err)
{
    const struct file_work *work = (struct file_work *)job;

    return work->step(work->context, err);
}

static void conclude(struct job *job, const struct error *err)
{
    const struct file_work *work = (struct file_work *)job;

    work->done(work->context, err);
}

void file_work_run(struct file_work *work, bool (*step)(void *context, struct error *err),
                   void (*done)(void *context, const struct error *err))
{
    work->step = step;
    work->done = done;
    job_run(&work->job, take_step, conclude);
}

void file_work_close(struct file_work *work)
{
    work->is_closed = true;
    job_drop(&work->job);
}

static bool check_wanted(const struct file_work *work, struct error *err)
{
    return !work->is_closed || error_set(err, ERROR_CONFLICT, "its client has left");
}

/* A deletion may be clearing up after a step that was cut short. */
bool file_work_perform(struct file_work *work, const struct file_request *request,
                       struct file_result *result, struct error *err)
{
    CLEANUP(file_result_clear) struct file_result unwanted = {0};

    return (request->action == FILE_DELETE || check_wanted(work, err)) &&
           file_request_perform(&work->job.reach, request, result ?: &unwanted, err);
}

static bool inspect(const struct reach *reach, const char *path, unsigned flags,
                    struct file_facts *facts, struct error *err)
{
    AUTO_PLACE(place);

    if (!place_find(reach, path, flags, &place, err))
        return false;
    if (fstatat(place.parent_fd, place.name, &facts->status, AT_SYMLINK_NOFOLLOW) < 0)
        return place_explain(err, path);
    facts->is_writable = (facts->status.st_mode & S_IWUSR) && !place_is_read_only(&place);
    return true;
}

bool file_work_inspect(struct file_work *work, const char *path, struct file_facts *facts,
                       struct error *err)
{
    const struct reach *reach = &work->job.reach;
    struct file_facts target;

    if (!inspect(reach, path, 0, facts, err))
        return false;
    if (S_ISLNK(facts->status.st_mode) &&
        inspect(reach, path, PLACE_FOLLOW, &target, &(struct error){0}))
        *facts = target;
    return true;
}

int file_work_open_file(struct file_work *work, const char *path, struct stat *status,
                        struct error *err)
{
    return place_open_file(&work->job.reach, path, status, err);
}

bool file_work_read(struct file_work *work, int fd, int64_t offset, size_t max_bytes,
                    struct buffer *out, struct error *err)
{
    char piece[64 * KIB];

    for (size_t taken = 0; taken < max_bytes;) {
        ssize_t len =
            pread(fd, piece, MIN(sizeof(piece), max_bytes - taken), offset + (off_t)taken);

        if (len < 0)
            return error_errno(err, "read a file");
        if (len == 0)
            break;
        if (!check_wanted(work, err))
            return false;
        buffer_append(out, (struct bytes){piece, (size_t)len});
        taken += (size_t)len;
    }
    return true;
}

struct draft *file_work_begin_draft(struct file_work *work, const char *path,
                                    uint64_t expected_bytes, struct error *err)
{
    AUTO_DRAFT struct draft *draft =
        draft_new(&work->job, space_share(work->space), work->limit_bytes);

    return draft_open(draft, &work->job.reach, path, expected_bytes, err) ? TAKE(draft) : NULL;
}

const struct reach *file_work_reach(const struct file_work *work)
{
    return &work->job.reach;
}
