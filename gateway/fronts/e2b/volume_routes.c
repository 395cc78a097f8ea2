/* Making, listing and deleting volumes. A volume is a named workspace, whose name is its id too. */

#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/common/file_download.h"
#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/scoped_key.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

/* An SDK that is not told E2B_VOLUME_API_URL sends files to a host under this. None can exist. */
#define NO_DOMAIN "cellblock.invalid"

static struct workspaces *host_of(const struct call *call)
{
    const struct e2b *e2b = call->front;

    return manager_workspaces(e2b->manager);
}

static json_t *volume_model(const char *name)
{
    return json_pack("{so so}", "volumeID", json_lossy_string(name), "name",
                     json_lossy_string(name));
}

static bool answer_volume(const struct call *call, int status, const char *name)
{
    AUTO_FREE char *key = scoped_key_make(call->front, call->caller, VOLUME_SCOPE, name);
    json_t *model = volume_model(name);

    json_object_update_new(model, json_pack("{ss ss}", "token", key, "domain", NO_DOMAIN));
    http_respond_json(call->request, status, model);
    return true;
}

static bool create_volume(const struct call *call, struct error *err)
{
    const char *name = "";
    bool is_new = false;

    if (!json_field_string(call->body, "name", &name, err) ||
        !named_create(host_of(call), call->caller->name, name, &is_new, err))
        return false;
    return is_new ? answer_volume(call, 201, name)
                  : error_set(err, ERROR_CONFLICT, "the volume \"%s\" exists: connect to it", name);
}

static bool check_volume(const struct call *call, struct error *err)
{
    return named_has(host_of(call), call->caller->name, call->params[0], ".") ||
           error_set(err, ERROR_NOT_FOUND, "there is no volume \"%.128s\"", call->params[0]);
}

static bool describe_volume(const struct call *call, struct error *err)
{
    return check_volume(call, err) && answer_volume(call, 200, call->params[0]);
}

static bool delete_volume(const struct call *call, struct error *err)
{
    const struct e2b *e2b = call->front;

    if (!check_volume(call, err) ||
        !ops_delete_workspace(e2b->manager, call->caller, call->params[0], err))
        return false;
    http_respond_empty(call->request, 204);
    return true;
}

static bool answer_list(const struct call *call, const struct outcome *outcome, struct error *err)
{
    json_t *models = json_array();

    for (size_t i = 0; i < outcome->files->count; i++)
        json_array_append_new(models, volume_model(file_entry_name(&outcome->files->entries[i])));
    http_respond_json(call->request, 200, models);
    return true;
}

/* An owner has no directory before its first workspace. */
static void refuse_list(const struct call *call, const struct outcome *outcome)
{
    if (outcome->failure->kind == ERROR_NOT_FOUND)
        http_respond_json(call->request, 200, json_array());
    else
        file_answer_failure(call->request, outcome->failure);
}

static bool list_volumes(const struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace all = {0};
    struct file_request request = {
        .action = FILE_LIST, .path = "", .limit = MAX_FILE_PAGE, .skips_hidden = true};

    return named_locate(host_of(call), call->caller->name, NULL, &all, err) &&
           later_answer(call, ops_file_task(&all, &request, err),
                        (struct later){.answer = answer_list, .refuse = refuse_list});
}

static struct destination locate_new(const struct call *call, struct bytes body)
{
    AUTO_FREE char *name = placement_text(placement_object(body), "name");

    return destination_of_workspace(name);
}

static const struct placement as_new = {.locate = locate_new, .reads_body = true};
static const struct placement as_list = {.listing = &(const struct listing_form){0}};

const struct route e2b_volume_routes[] = {
    {"POST", "/volumes", ROUTE_JSON, create_volume, &as_new},
    {"GET", "/volumes", 0, list_volumes, &as_list},
    {"GET", "/volumes/{id}", 0, describe_volume, &by_workspace},
    {"DELETE", "/volumes/{id}", 0, delete_volume, &by_workspace},
    {0},
};
