#include <stdlib.h>

#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/files.h"
#include "gateway/fronts/v1/front.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "sessions/workspace/named.h"

/* A request that waits to hear of one workspace, or of a page of them. */
struct inquiry {
    struct http_request *request;
    const struct v1 *v1;
    struct owner *owner;
    const char *name; /* the request's; NULL for a page */
    int status;
    struct file_task *task;
};

static void inquiry_free(struct inquiry *inquiry)
{
    owner_release(inquiry->owner);
    free(inquiry);
}

static json_t *model(const struct inquiry *inquiry, const struct file_entry *entry)
{
    const char *name = inquiry->name ?: file_entry_name(entry);
    bool in_use = manager_count_users(inquiry->v1->manager, owner_name(inquiry->owner), name) > 0;

    return json_pack("{ss sb ss}", "name", name, "in_use", in_use, "modified_at",
                     clock_format(file_entry_modified_us(entry)).text);
}

static json_t *page_model(const struct inquiry *inquiry, const struct file_result *result)
{
    json_t *models = json_array();

    for (size_t i = 0; i < result->count; i++)
        json_array_append_new(models, model(inquiry, &result->entries[i]));
    return json_pack("{so so}", "workspaces", models, "next", v1_files_cursor(result));
}

static void on_done(void *context, const struct file_result *result, const struct error *err)
{
    struct inquiry *inquiry = context;

    /* An owner has no directory before its first workspace. */
    if (err && !inquiry->name && err->kind == ERROR_NOT_FOUND)
        http_respond_json(inquiry->request, 200, page_model(inquiry, &(struct file_result){0}));
    else if (err)
        file_answer_failure(inquiry->request, err);
    else if (inquiry->name)
        http_respond_json(inquiry->request, inquiry->status, model(inquiry, result->entries));
    else
        http_respond_json(inquiry->request, 200, page_model(inquiry, result));
    inquiry_free(inquiry);
}

static void on_cancel(void *context)
{
    struct inquiry *inquiry = context;

    file_task_cancel(inquiry->task);
    inquiry_free(inquiry);
}

static struct workspaces *host_of(const struct call *call)
{
    const struct v1 *v1 = call->front;

    return manager_workspaces(v1->manager);
}

/* Even an admin's names are its own. */
static struct audit_subject subject_of(const struct call *call)
{
    return (struct audit_subject){.actor = call->caller->name, .owner = call->caller->name};
}

static bool inquire(const struct call *call, const char *name, const struct file_request *request,
                    int status, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};

    if (!named_locate(host_of(call), owner_name(call->caller), name, &workspace, err))
        return false;

    struct inquiry *inquiry = alloc_zeroed(sizeof(*inquiry));

    *inquiry = (struct inquiry){
        .request = call->request,
        .v1 = call->front,
        .owner = owner_retain(call->caller),
        .name = name,
        .status = status,
        .task = file_task_start(&workspace, request, on_done, inquiry, err),
    };
    if (!inquiry->task) {
        inquiry_free(inquiry);
        return false;
    }
    http_request_on_cancel(call->request, on_cancel, inquiry);
    return true;
}

static bool describe(const struct call *call, int status, struct error *err)
{
    struct file_request request = {.action = FILE_STAT, .path = ""};

    return inquire(call, call->params[0], &request, status, err);
}

static bool list_workspaces(const struct call *call, struct error *err)
{
    struct v1_page page;

    if (!v1_files_read_page(call, &page, err))
        return false;
    page.request.skips_hidden = true;
    return inquire(call, NULL, &page.request, 200, err);
}

static bool get_workspace(const struct call *call, struct error *err)
{
    return describe(call, 200, err);
}

static bool put_workspace(const struct call *call, struct error *err)
{
    static const char *const no_keys[] = {NULL};
    bool is_new = false;

    return json_field_only(call->body, no_keys, err) &&
           named_create(host_of(call), owner_name(call->caller), call->params[0], &is_new, err) &&
           describe(call, is_new ? 201 : 200, err);
}

static bool delete_workspace(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    const char *owner = owner_name(call->caller);

    if (manager_count_users(v1->manager, owner, call->params[0]) > 0)
        return error_set(err, ERROR_CONFLICT,
                         "a running session uses the workspace: delete the session first");
    if (!named_delete(host_of(call), owner, call->params[0], err))
        return false;
    audit_record(subject_of(call), "workspace_delete",
                 json_pack("{ss}", "workspace", call->params[0]));
    http_respond_empty(call->request, 204);
    return true;
}

/* With no session to say, the limit is the one that the caller's sessions get by default. */
static bool serve_files(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    const struct profile *profile =
        owner_choose_profile(call->caller, v1->options->profiles, NULL, err);
    AUTO_WORKSPACE struct workspace workspace = {0};

    if (!profile ||
        !named_locate(host_of(call), owner_name(call->caller), call->params[0], &workspace, err))
        return false;
    workspace.limit_bytes = profile->limits.disk_mb * (int64_t)MIB;
    return v1_files_serve(call, &workspace, subject_of(call), call->params[0], err);
}

static const struct listing_form list_form = {
    .items = "workspaces",
    .cursor = "after",
    .default_page = DEFAULT_FILE_PAGE,
    .max_page = MAX_FILE_PAGE,
};
static const struct placement as_list = {.listing = &list_form};

const struct route v1_workspace_routes[] = {
    {"GET", "/v1/workspaces", 0, list_workspaces, &as_list},
    {"GET", "/v1/workspaces/{name}", 0, get_workspace, &by_workspace},
    {"PUT", "/v1/workspaces/{name}", ROUTE_JSON, put_workspace, &by_workspace},
    {"DELETE", "/v1/workspaces/{name}", 0, delete_workspace, &by_workspace},
    {"GET", "/v1/workspaces/{name}/files/{path...}", 0, serve_files, &by_workspace},
    {"PUT", "/v1/workspaces/{name}/files/{path...}", 0, serve_files, &by_workspace},
    {"POST", "/v1/workspaces/{name}/files/{path...}", ROUTE_JSON, serve_files, &by_workspace},
    {"DELETE", "/v1/workspaces/{name}/files/{path...}", 0, serve_files, &by_workspace},
    {0},
};
