#include "sessions/workspace/job.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "sessions/workspace/acting.h"

static void list_mounts(const struct workspace *workspace, struct jail_mounts *mounts)
{
    jail_mounts_extend(mounts, &workspace->mounts);
    system_add_mount(&workspace->system, mounts);
}

char *job_clean_path(const struct workspace *workspace, const char *path, struct error *err)
{
    CLEANUP(jail_mounts_clear) struct jail_mounts mounts = {0};

    list_mounts(workspace, &mounts);
    return place_clean_path(path, &mounts, err);
}

void *job_new(size_t size, const struct workspace *workspace, const char *path,
              void (*clear)(struct job *job), struct error *err)
{
    AUTO_FREE char *clean = job_clean_path(workspace, path, err);

    if (!clean)
        return NULL;
    if (!owner_slots_take(&workspace->host->jobs, workspace->owner)) {
        error_set(err, ERROR_UNAVAILABLE,
                  "this token's share of file operations is already under way");
        return NULL;
    }

    struct job *job = alloc_zeroed(size);

    job->host = workspace->host;
    job->directory = alloc_string(workspace->directory);
    job->owner = alloc_string(workspace->owner);
    job->path = TAKE(clean);
    job->reach.home_fd = job->reach.root_fd = -1;
    job->reach.system = workspace->system;
    list_mounts(workspace, &job->reach.mounts);
    job->clear = clear;
    LIST_INSERT_HEAD(&job->host->all_jobs, job, among_all);
    return job;
}

static void clear(void *context)
{
    struct job *job = context;

    job->clear(job);
    fd_close(&job->reach.home_fd);
    fd_close(&job->reach.root_fd);
}

static void release(void *context)
{
    AUTO_FREE struct job *job = context;

    LIST_REMOVE(job, among_all);
    owner_slots_give_back(&job->host->jobs, job->owner);
    jail_mounts_clear(&job->reach.mounts);
    free(job->owner);
    free(job->directory);
    free(job->path);
}

void job_drop(struct job *job)
{
    job->is_dropped = true;
    if (job->is_held_up)
        TAILQ_REMOVE(&job->host->held_up, job, link);
    if (job->is_held_up || !job->is_running)
        workers_run_for(job->host->workers, job->owner, clear, release, job);
}

static bool open_root(struct job *job, struct error *err)
{
    if (job->reach.home_fd >= 0)
        return true;
    if (job->reach.system.open_root)
        job->reach.root_fd = job->reach.system.open_root(&job->reach.system);
    job->reach.home_fd = open(job->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (job->reach.home_fd < 0 && errno == ENOENT)
        return error_set(err, ERROR_NOT_FOUND, "the workspace does not exist");
    return job->reach.home_fd >= 0 || error_errno(err, "open the workspace");
}

static void perform(void *context)
{
    struct job *job = context;

    job->has_failed =
        job->has_failed || !open_root(job, &job->error) || !job->work(job, &job->error);
    acting_end();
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

const struct hold *jobs_find_hold(const struct workspaces *host, const char *directory)
{
    const struct hold *hold = LIST_FIRST(&host->holds);

    while (hold && strcmp(hold->directory, directory) != 0)
        hold = LIST_NEXT(hold, link);
    return hold;
}

static void take_step(struct job *job)
{
    const struct hold *hold = jobs_find_hold(job->host, job->directory);

    job->was_overtaken = false;
    job->is_held_up = hold && !hold->is_stalled;
    job->has_failed = hold && hold->is_stalled;
    if (job->has_failed)
        job->error = hold->why;
    if (job->is_held_up)
        TAILQ_INSERT_TAIL(&job->host->held_up, job, link);
    else
        workers_run_for(job->host->workers, job->owner, perform, conclude, job);
}

void jobs_overtake(struct workspaces *host, const char *directory)
{
    for (struct job *job = LIST_FIRST(&host->all_jobs); job; job = LIST_NEXT(job, among_all))
        job->was_overtaken |= strcmp(job->directory, directory) == 0;
}

void jobs_resume(struct workspaces *host)
{
    struct job_queue waiting = TAILQ_HEAD_INITIALIZER(waiting);

    TAILQ_CONCAT(&waiting, &host->held_up, link);
    for (struct job *job; (job = TAILQ_FIRST(&waiting));) {
        TAILQ_REMOVE(&waiting, job, link);
        take_step(job);
    }
}

void job_run(struct job *job, bool (*work)(struct job *job, struct error *err),
             void (*done)(struct job *job, const struct error *err))
{
    job->work = work;
    job->done = done;
    job->is_running = true;
    take_step(job);
}
