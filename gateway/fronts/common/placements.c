#include "gateway/fronts/common/placements.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_check.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/utf8.h"

struct destination destination_of_id(const char *id)
{
    return (struct destination){.kind = DESTINATION_ID, .name = alloc_string(id)};
}

struct destination destination_of_name(const char *holding, const char *name, enum doubt doubt)
{
    return (struct destination){
        .kind = DESTINATION_HOLDER, .name = alloc_string(name), .holding = holding, .doubt = doubt};
}

/* A second workspace of the same name would split its owner's files for good. */
struct destination destination_of_workspace(const char *name)
{
    return destination_of_name(HOLDING_WORKSPACE, name, DOUBT_REFUSES);
}

struct bytes placement_object(struct bytes body)
{
    struct bytes text = utf8_skip_mark(body);

    return json_check_object(text) ? text : (struct bytes){0};
}

char *placement_text(struct bytes object, const char *key)
{
    AUTO_BUFFER struct buffer text = {0};

    if (json_raw_is_object(object))
        json_raw_decode(json_raw_member(object, key), &text);
    return text.len > 0 && text.data[0] ? buffer_take(&text) : NULL;
}

static struct destination locate_id(const struct call *call, struct bytes body)
{
    return destination_of_id(call->params[0]);
}

static struct destination locate_workspace(const struct call *call, struct bytes body)
{
    return destination_of_workspace(call->params[0]);
}

static struct destination locate_new_session(const struct call *call, struct bytes body)
{
    AUTO_FREE char *workspace = placement_text(placement_object(body), "workspace");
    const char *key = http_request_header(call->request, "Idempotency-Key");

    return workspace ? destination_of_workspace(workspace)
                     : destination_of_name(HOLDING_KEY, key, DOUBT_REFUSES_IF_RETRY);
}

const struct placement by_id = {.locate = locate_id};
const struct placement by_workspace = {.locate = locate_workspace};
const struct placement as_new_session = {.locate = locate_new_session, .reads_body = true};
