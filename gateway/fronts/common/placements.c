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

struct destination destination_of_snapshot(const char *name)
{
    return destination_of_name(HOLDING_SNAPSHOT, name, DOUBT_REFUSES);
}

/* With two of one name, a session could start from the older. */
struct destination destination_of_new_snapshot(const char *session_id, const char *name)
{
    struct destination destination = destination_of_snapshot(name);

    destination.bound_to = session_id;
    return destination;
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

static struct destination locate_snapshot(const struct call *call, struct bytes body)
{
    return destination_of_snapshot(call->params[0]);
}

static struct destination locate_new_snapshot(const struct call *call, struct bytes body)
{
    AUTO_FREE char *name = placement_text(placement_object(body), "name");

    return destination_of_new_snapshot(call->params[0], name);
}

static struct destination locate_new_session(const struct call *call, struct bytes body)
{
    AUTO_FREE char *workspace = placement_text(placement_object(body), "workspace");
    const char *key = http_request_header(call->request, "Idempotency-Key");
    AUTO_FREE char *snapshot = placement_text(placement_object(body), "snapshot");

    if (snapshot)
        return destination_of_snapshot(snapshot);
    return workspace ? destination_of_workspace(workspace)
                     : destination_of_name(HOLDING_KEY, key, DOUBT_REFUSES_IF_RETRY);
}

const struct placement by_id = {.locate = locate_id};
const struct placement by_workspace = {.locate = locate_workspace};
const struct placement as_new_session = {.locate = locate_new_session, .reads_body = true};
const struct placement by_snapshot = {.locate = locate_snapshot};
const struct placement as_new_snapshot = {.locate = locate_new_snapshot, .reads_body = true};
