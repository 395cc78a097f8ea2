/* What a session has changed in its `cow` mounts. */

#include "gateway/fronts/common/file_download.h"
#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/fronts/v1/slow_answer.h"
#include "protocol/base/json_field.h"
#include "protocol/base/members.h"

static void describe_changes(const struct outcome *outcome, struct buffer *json)
{
    const struct survey *survey = outcome->review->survey;
    AUTO_BUFFER struct buffer path = {0};

    buffer_add(json, "{");
    members_begin(json, "changes", "[");
    for (const struct surveyed_view *each = survey->items; each < survey->items + survey->count;
         each++) {
        for (size_t i = 0; i < each->changes.count; i++) {
            const struct change *change = &each->changes.items[i];

            buffer_drop(&path, path.len);
            buffer_add(&path, each->view->jail);
            buffer_add(&path, "/");
            buffer_add(&path, change->path);
            members_separate(json);
            MEMBERS_WRITE(json, MEMBER_STRING("path", buffer_bytes(&path)),
                          MEMBER_TEXT("kind", change_kind_name(change->kind)));
        }
    }
    buffer_add(json, "]}");
}

static bool answer_patch(const struct call *call, const struct outcome *outcome, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};

    if (!v1_find(call, &found, err))
        return false;

    AUTO_WORKSPACE struct workspace workspace =
        workspace_of(manager_workspaces(v1->manager), found.record, NULL);
    return file_download_answer_own(call, &workspace, outcome->review->patch_fd,
                                    "text/x-diff; charset=utf-8", err);
}

static struct pending *begin(const struct call *call, const struct review_request *request,
                             struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};

    return v1_find(call, &found, err)
               ? ops_review(v1->manager, call->caller, &found, v1->options->profiles, request, err)
               : NULL;
}

static bool get_changes(const struct call *call, struct error *err)
{
    const char *format = http_request_query(call->request, "format") ?: "json";
    const char *path = http_request_query(call->request, "path");
    AUTO_STRINGS struct string_list paths = {0};
    struct review_request request = {REVIEW_LIST, path ? &paths : NULL};

    if (path)
        string_list_add(&paths, path);
    if (strcmp(format, "json") == 0)
        return v1_answer_slowly(call, begin(call, &request, err), 200, describe_changes);
    if (strcmp(format, "diff") != 0)
        return error_set(err, ERROR_INVALID, "\"format\" must be json or diff");
    request.action = REVIEW_PATCH;
    return later_answer(call, begin(call, &request, err), (struct later){.answer = answer_patch});
}

static bool apply_changes(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"paths", NULL};
    const struct v1 *v1 = call->front;
    AUTO_STRINGS struct string_list paths = {0};
    struct review_request request = {.action = REVIEW_APPLY};

    if (!json_field_only(call->body, keys, err) ||
        !json_field_strings(call->body, "paths", &paths, err))
        return false;
    if (v1->options->is_anonymous)
        return error_set(err, ERROR_FORBIDDEN,
                         "only an admin's token may apply changes, and allow_anonymous is set");
    if (json_is_array(json_object_get(call->body, "paths")))
        request.paths = &paths;
    return v1_answer_slowly(call, begin(call, &request, err), 200, describe_changes);
}

const struct route v1_change_routes[] = {
    {"GET", "/v1/sessions/{id}/changes", 0, get_changes, &by_id},
    {"POST", "/v1/sessions/{id}/changes/apply", ROUTE_JSON, apply_changes, &by_id},
    {0},
};
