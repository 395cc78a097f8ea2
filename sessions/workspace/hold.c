#include "sessions/workspace/hold.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "sessions/workspace/job.h"

struct hold *hold_new(struct workspaces *host, const char *directory)
{
    struct hold *hold = alloc_zeroed(sizeof(*hold));

    hold->host = host;
    hold->directory = alloc_string(directory);
    LIST_INSERT_HEAD(&host->holds, hold, link);
    jobs_overtake(host, directory);
    return hold;
}

void hold_free(struct hold *hold)
{
    if (!hold)
        return;
    LIST_REMOVE(hold, link);
    jobs_resume(hold->host);
    free(hold->directory);
    free(hold);
}

void hold_stall(struct hold *hold, const struct error *why, void (*give_up)(void *context),
                void *context)
{
    hold->give_up = give_up;
    hold->context = context;
    hold->is_stalled = true;
    error_set(&hold->why, ERROR_CONFLICT, "%s", why->message);
    jobs_resume(hold->host);
}

bool holds_are_over(const struct workspaces *host)
{
    const struct hold *hold = LIST_FIRST(&host->holds);

    while (hold && hold->is_stalled)
        hold = LIST_NEXT(hold, link);
    return !hold;
}

bool hold_check(const struct workspaces *host, const char *directory, struct error *err)
{
    const struct hold *hold = jobs_find_hold(host, directory);

    if (hold && hold->is_stalled)
        *err = hold->why;
    else if (hold)
        error_set(err, ERROR_CONFLICT,
                  "the workspace is being rolled back or filled; try again in a moment");
    return !hold;
}

bool hold_check_record(const struct workspaces *host, const struct record *record,
                       struct error *err)
{
    AUTO_FREE char *directory = record_workspace_path(record, host->state);

    return hold_check(host, directory, err);
}

bool hold_has_jobs(const struct workspaces *host, const char *directory)
{
    const struct job *job = LIST_FIRST(&host->all_jobs);

    while (job && strcmp(job->directory, directory) != 0)
        job = LIST_NEXT(job, among_all);
    return job != NULL;
}
