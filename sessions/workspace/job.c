#include "sessions/workspace/job.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "sessions/workspace/place.h"

enum {
    MAX_JOBS = 512
};

void *job_new(size_t size, const struct workspace *workspace, const char *path,
              void (*clear)(struct job *job), struct error *err)
{
    if (workspace->host->job_count >= MAX_JOBS) {
        error_set(err, ERROR_UNAVAILABLE, "%d file operations are already under way", MAX_JOBS);
        return NULL;
    }

    char *clean = place_clean_path(path, err);

    if (!clean)
        return NULL;

    struct job *job = alloc_zeroed(size);

    job->host = workspace->host;
    job->directory = alloc_string(workspace->directory);
    job->path = clean;
    job->root_fd = -1;
    job->clear = clear;
    job->host->job_count++;
    return job;
}

static void clear(void *context)
{
    struct job *job = context;

    job->clear(job);
    fd_close(&job->root_fd);
}

static void release(void *context)
{
    AUTO_FREE struct job *job = context;

    job->host->job_count--;
    free(job->directory);
    free(job->path);
}

void job_drop(struct job *job)
{
    job->is_dropped = true;
    if (!job->is_running)
        workers_run(job->host->workers, clear, release, job);
}

static bool open_root(struct job *job, struct error *err)
{
    if (job->root_fd < 0)
        job->root_fd = open(job->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (job->root_fd < 0 && errno == ENOENT)
        return error_set(err, ERROR_NOT_FOUND, "the workspace does not exist");
    return job->root_fd >= 0 || error_errno(err, "open the workspace");
}

static void perform(void *context)
{
    struct job *job = context;

    job->has_failed = !open_root(job, &job->error) || !job->work(job, &job->error);
}

static void conclude(void *context)
{
    struct job *job = context;

    job->is_running = false;
    if (job->is_dropped)
        job_drop(job);
    else
        job->done(job, job->has_failed ? &job->error : NULL);
}

void job_run(struct job *job, bool (*work)(struct job *job, struct error *err),
             void (*done)(struct job *job, const struct error *err))
{
    job->work = work;
    job->done = done;
    job->is_running = true;
    workers_run(job->host->workers, perform, conclude, job);
}
