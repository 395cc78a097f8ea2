#include "sessions/session/ops/review.h"

#include "protocol/base/alloc.h"
#include "sessions/session/ops/internal.h"

struct review_wait {
    struct pending base;
    struct manager *manager;
    struct uuid id;
    struct review *review;
};

static bool check_session(void *context, struct error *err)
{
    const struct review_wait *wait = context;
    AUTO_FOUND struct found found = {0};

    return ops_find(wait->manager, NULL, wait->id.text, &found, err);
}

static void on_done(void *wait, const struct review_result *result, const struct error *err)
{
    pending_finish(wait, &(struct outcome){.failure = err, .review = result});
}

static void cancel(struct pending *pending)
{
    review_cancel(((struct review_wait *)pending)->review);
}

static void audit_apply(const struct record *record, const struct owner *caller,
                        const struct string_list *paths)
{
    json_t *named = paths ? json_array() : NULL;

    for (size_t i = 0; paths && i < paths->count && i < REVIEW_MAX_PATHS; i++)
        json_array_append_new(named, audit_text(paths->items[i]));
    audit_record(audit_on(record, owner_name(caller)), "changes_apply",
                 json_pack("{so*}", "paths", named));
}

struct pending *ops_review(struct manager *manager, const struct owner *caller,
                           const struct found *found, const struct profiles *profiles,
                           const struct review_request *request, struct error *err)
{
    static const struct review_handlers handlers = {check_session, on_done};

    if (!ops_check_caller(found->record, caller, err))
        return NULL;
    if (request->action == REVIEW_APPLY) {
        if (caller && !caller->is_admin) {
            error_set(err, ERROR_FORBIDDEN, "only an admin's token may apply changes to the host");
            return NULL;
        }
        audit_apply(found->record, caller, request->paths);
    }
    if (found->session)
        session_touch(found->session);

    const struct profile *profile = found_profile(found, profiles);
    if (!profile) {
        error_set(err, ERROR_CONFLICT,
                  "the session's profile has left the config, with its mounts");
        return NULL;
    }

    AUTO_WORKSPACE struct workspace workspace =
        workspace_of(manager_workspaces(manager), found->record, profile);
    AUTO_FREE struct review_wait *wait = pending_new(sizeof(*wait), cancel);

    wait->manager = manager;
    wait->id = found->record->id;
    wait->review = review_start(
        &workspace, views_of(manager_state_dir(manager), wait->id.text, &profile->mounts), request,
        &handlers, wait, err);
    return wait->review ? &TAKE(wait)->base : NULL;
}
