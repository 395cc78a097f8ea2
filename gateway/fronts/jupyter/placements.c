#include "gateway/fronts/jupyter/placements.h"

#include "gateway/fronts/jupyter/workspace_choice.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"

static struct destination locate_kernel(const struct call *call, struct bytes body)
{
    struct bytes object = placement_object(body);
    struct bytes env = json_raw_member(object, "env");
    AUTO_FREE char *session = placement_text(env, "KERNEL_SESSION_ID");
    AUTO_FREE char *variable = placement_text(env, "KERNEL_WORKSPACE");
    AUTO_FREE char *path = placement_text(object, "path");
    const char *workspace = variable ?: workspace_choice_named(call->request);

    if (session)
        return destination_of_id(session);
    return !workspace && workspace_choice_is_notebook(path)
               ? destination_of_name(HOLDING_NOTEBOOK, path, DOUBT_IGNORED)
               : destination_of_workspace(workspace);
}

static struct destination locate_binding(const struct call *call, struct bytes body)
{
    struct bytes object = placement_object(body);
    AUTO_FREE char *kernel = placement_text(json_raw_member(object, "kernel"), "id");
    AUTO_FREE char *path = placement_text(object, "path")
                               ?: placement_text(json_raw_member(object, "notebook"), "path");
    AUTO_FREE char *name = placement_text(object, "name");
    AUTO_FREE char *document = path ? workspace_choice_document(path, name) : NULL;
    const char *workspace = workspace_choice_named(call->request);

    if (kernel)
        return destination_of_id(kernel);
    return workspace ? destination_of_workspace(workspace)
                     : destination_of_name(HOLDING_NOTEBOOK, document, DOUBT_IGNORED);
}

static struct destination locate_workspace(const struct call *call, struct bytes body)
{
    return destination_of_workspace(workspace_choice_name(call->request));
}

static struct destination locate_files(const struct call *call, struct bytes body)
{
    const char *session = workspace_choice_session(call->request);

    return session ? destination_of_id(session) : locate_workspace(call, body);
}

const struct placement as_new_kernel = {.locate = locate_kernel, .reads_body = true};
const struct placement as_new_binding = {.locate = locate_binding, .reads_body = true};
const struct placement by_chosen_workspace = {.locate = locate_workspace};
const struct placement by_chosen_files = {.locate = locate_files};
const struct placement as_whole_list = {.listing = &(struct listing_form){0}};
const struct placement as_total_status = {.listing = &(struct listing_form){.is_status = true}};
