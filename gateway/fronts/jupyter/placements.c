#include "gateway/fronts/jupyter/placements.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"

static struct destination locate_kernel(const struct call *call, struct bytes body)
{
    struct bytes env = json_raw_member(placement_object(body), "env");
    AUTO_FREE char *session = placement_text(env, "KERNEL_SESSION_ID");
    AUTO_FREE char *workspace = placement_text(env, "KERNEL_WORKSPACE");

    return session ? destination_of_id(session) : destination_of_workspace(workspace);
}

static struct destination locate_binding(const struct call *call, struct bytes body)
{
    struct bytes object = placement_object(body);
    AUTO_FREE char *kernel = placement_text(json_raw_member(object, "kernel"), "id");
    AUTO_FREE char *path = placement_text(object, "path")
                               ?: placement_text(json_raw_member(object, "notebook"), "path");

    return kernel ? destination_of_id(kernel)
                  : destination_of_name(HOLDING_NOTEBOOK, path, DOUBT_IGNORED);
}

const struct placement as_new_kernel = {.locate = locate_kernel, .reads_body = true};
const struct placement as_new_binding = {.locate = locate_binding, .reads_body = true};
const struct placement as_whole_list = {.listing = &(struct listing_form){0}};
const struct placement as_total_status = {.listing = &(struct listing_form){.is_status = true}};
