#include "sessions/workspace/project/review.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/path.h"
#include "sessions/policy/public.h"
#include "sessions/workspace/job.h"
#include "sessions/workspace/project/apply.h"
#include "sessions/workspace/project/patch.h"
#include "sessions/workspace/transit.h"

struct review {
    struct job job;
    const struct review_handlers *handlers;
    void *context;
    atomic_bool is_cancelled;

    /* The steps' own. */
    enum review_action action;
    struct views views;
    bool has_paths;
    struct string_list paths;
    struct survey survey;
    struct patch patch;
    struct apply *apply;
};

static void forget_findings(struct review *review)
{
    apply_free(TAKE(review->apply));
    survey_clear(&review->survey);
    fd_close(&review->patch.fd);
}

static void clear(struct job *job)
{
    struct review *review = (struct review *)job;

    forget_findings(review);
    string_list_clear(&review->paths);
    views_clear(&review->views);
}

static bool open_patch(struct review *review, struct error *err)
{
    AUTO_FREE char *path = transit_path_beside(review->job.directory);
    struct statvfs disk;

    review->patch = (struct patch){.fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
                                   .max_bytes = REVIEW_MAX_PATCH_BYTES,
                                   .omits_binary = review->action == REVIEW_PREVIEW,
                                   .is_cancelled = &review->is_cancelled};
    if (review->patch.fd < 0 || unlink(path) < 0 || fstatvfs(review->patch.fd, &disk) < 0)
        return place_explain(err, "the patch");

    int64_t room_bytes = (int64_t)(disk.f_bavail * disk.f_frsize) - review->job.host->reserve_bytes;
    if (disk.f_blocks > 0)
        review->patch.max_bytes = MIN(review->patch.max_bytes, MAX(room_bytes, (int64_t)MIB));
    return true;
}

static bool write_patch(struct review *review, struct error *err)
{
    const struct survey *survey = &review->survey;
    struct patch *patch = &review->patch;

    if (review->action == REVIEW_PATCH && survey->count > 1)
        return error_set(err, ERROR_CONFLICT,
                         "a patch is for one folder, and both %s and %s have changes; name one as "
                         "the path",
                         survey->items[0].view->jail, survey->items[1].view->jail);
    if (!open_patch(review, err))
        return false;
    for (size_t i = 0; i < survey->count; i++) {
        const struct surveyed_view *each = &survey->items[i];

        if (review->action == REVIEW_PREVIEW)
            dprintf(patch->fd, "In %s:\n", each->view->jail);
        if (!patch_write(patch, each->base_fd, each->files_fd, &each->changes, err))
            return false;
    }
    patch->written_bytes = lseek(patch->fd, 0, SEEK_CUR);
    return true;
}

static bool prepare_apply(struct review *review, struct error *err)
{
    const struct workspaces *host = review->job.host;

    for (size_t i = 0; i < review->paths.count; i++) {
        if (!survey_has(&review->survey, review->paths.items[i]))
            return error_set(err, ERROR_INVALID, "nothing was applied: %.512s has no change",
                             review->paths.items[i]);
    }
    review->apply = apply_prepare(host->state, &review->survey, host->reserve_bytes, err);
    return review->apply != NULL;
}

static bool read_views(struct job *job, struct error *err)
{
    struct review *review = (struct review *)job;
    struct survey_plan plan = {job->host->state, &review->views, &job->reach.mounts,
                               review->has_paths ? &review->paths : NULL, &review->is_cancelled};

    forget_findings(review);
    if (!survey_take(&review->survey, &plan, err))
        return false;
    if (review->action == REVIEW_APPLY)
        return prepare_apply(review, err);
    return review->action == REVIEW_LIST || write_patch(review, err);
}

static bool write_to_host(struct job *job, struct error *err)
{
    return apply_run(((struct review *)job)->apply, err);
}

static void conclude(struct job *job, const struct error *err)
{
    struct review *review = (struct review *)job;
    struct review_result result = {&review->survey, review->patch.fd, review->patch.written_bytes};

    review->handlers->on_done(review->context, err ? NULL : &result, err);
    job_drop(job);
}

static void on_read(struct job *job, const struct error *err)
{
    struct review *review = (struct review *)job;
    struct error refusal;

    if (!review->handlers->check_session(review->context, &refusal))
        conclude(job, &refusal);
    else if (job->was_overtaken)
        job_run(job, read_views, on_read);
    else if (!err && review->action == REVIEW_APPLY)
        job_run(job, write_to_host, conclude);
    else
        conclude(job, err);
}

static char *resolve(const struct views *views, const char *path)
{
    bool is_in_view = views->count == 1 && home_skip_tilde(path) == path;

    return is_in_view ? path_resolve(views->items[0].jail, path) : home_resolve(path);
}

struct review *review_start(const struct workspace *workspace, struct views views,
                            const struct review_request *request,
                            const struct review_handlers *handlers, void *context,
                            struct error *err)
{
    const struct string_list *paths = request->paths;
    AUTO_VIEWS struct views owned = views;

    if (paths && (paths->count > REVIEW_MAX_PATHS || string_list_has(paths, ""))) {
        error_set(err, ERROR_INVALID, "there may be up to %d paths, and none may be empty",
                  REVIEW_MAX_PATHS);
        return NULL;
    }

    struct review *review = job_new(sizeof(*review), workspace, "", clear, err);
    if (!review)
        return NULL;
    review->views = owned;
    owned = (struct views){0};
    review->handlers = handlers;
    review->context = context;
    review->action = request->action;
    review->patch.fd = -1;
    review->has_paths = paths != NULL;
    for (size_t i = 0; paths && i < paths->count; i++) {
        AUTO_FREE char *path = resolve(&review->views, paths->items[i]);

        string_list_add(&review->paths, path);
    }
    job_run(&review->job, read_views, on_read);
    return review;
}

void review_cancel(struct review *review)
{
    if (!review)
        return;
    review->is_cancelled = true;
    job_drop(&review->job);
}
