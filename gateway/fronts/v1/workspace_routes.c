
#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/files.h"
#include "gateway/fronts/v1/front.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "sessions/workspace/public.h"

static json_t *model(const struct call *call, const char *name, const struct file_entry *entry)
{
    const struct v1 *v1 = call->front;
    bool in_use = manager_count_users(v1->manager, owner_name(call->caller), name) > 0;

    return json_pack("{ss sb ss}", "name", name, "in_use", in_use, "modified_at",
                     clock_format(file_entry_modified_us(entry)).text);
}

static json_t *page_model(const struct call *call, const struct file_result *result)
{
    json_t *models = json_array();

    for (size_t i = 0; i < result->count; i++) {
        const struct file_entry *entry = &result->entries[i];

        json_array_append_new(models, model(call, file_entry_name(entry), entry));
    }
    return json_pack("{so so}", "workspaces", models, "next", v1_files_cursor(result));
}

static bool answer_page(const struct call *call, const struct outcome *outcome, struct error *err)
{
    http_respond_json(call->request, 200, page_model(call, outcome->files));
    return true;
}

static bool answer_found(const struct call *call, const struct outcome *outcome, struct error *err)
{
    http_respond_json(call->request, 200, model(call, call->params[0], outcome->files->entries));
    return true;
}

static bool answer_created(const struct call *call, const struct outcome *outcome,
                           struct error *err)
{
    http_respond_json(call->request, 201, model(call, call->params[0], outcome->files->entries));
    return true;
}

static void refuse(const struct call *call, const struct outcome *outcome)
{
    file_answer_failure(call->request, outcome->failure);
}

/* An owner has no directory before its first workspace. */
static void refuse_page(const struct call *call, const struct outcome *outcome)
{
    if (outcome->failure->kind == ERROR_NOT_FOUND)
        http_respond_json(call->request, 200, page_model(call, &(struct file_result){0}));
    else
        refuse(call, outcome);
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

/* `name` is NULL for the directory of all the caller's workspaces. */
static bool inquire(const struct call *call, const char *name, const struct file_request *request,
                    struct later later, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};

    return named_locate(host_of(call), owner_name(call->caller), name, &workspace, err) &&
           later_answer(call, ops_file_task(&workspace, request, err), later);
}

static bool describe(const struct call *call, bool is_new, struct error *err)
{
    struct file_request request = {.action = FILE_STAT, .path = ""};

    return inquire(
        call, call->params[0], &request,
        (struct later){.answer = is_new ? answer_created : answer_found, .refuse = refuse}, err);
}

static bool list_workspaces(const struct call *call, struct error *err)
{
    struct v1_page page;

    if (!v1_files_read_page(call, &page, err))
        return false;
    page.request.skips_hidden = true;
    return inquire(call, NULL, &page.request,
                   (struct later){.answer = answer_page, .refuse = refuse_page}, err);
}

static bool get_workspace(const struct call *call, struct error *err)
{
    return describe(call, false, err);
}

static bool put_workspace(const struct call *call, struct error *err)
{
    static const char *const no_keys[] = {NULL};
    bool is_new = false;

    return json_field_only(call->body, no_keys, err) &&
           named_create(host_of(call), owner_name(call->caller), call->params[0], &is_new, err) &&
           describe(call, is_new, err);
}

static bool delete_workspace(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;

    if (!ops_delete_workspace(v1->manager, call->caller, call->params[0], err))
        return false;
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
