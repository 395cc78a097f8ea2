#include "gateway/cluster/dispatch.h"

#include <stdlib.h>

#include "gateway/cluster/holdings.h"
#include "gateway/cluster/listing.h"
#include "gateway/cluster/placement.h"
#include "protocol/base/alloc.h"

/* The most that any front takes; each still has its own limit. */
#define MAX_BODY_BYTES (16 * MIB)
#define MAX_NAME_BYTES (2 * KIB) /* so that a question about one fits in a URL */

/* A request whose body says where it belongs. */
struct body_reading {
    struct forward forward;
    struct call call;
    const struct placement *placement;
};

static void locate(struct forward forward, const struct call *call,
                   const struct placement *placement)
{
    struct destination to = placement->locate(call, forward.body);

    forward.rpc_id = to.rpc_id;
    switch (to.kind) {
    case DESTINATION_HERE:
        place_here(&forward);
        break;
    case DESTINATION_ID:
        place_by_id(&forward, to.name);
        break;
    case DESTINATION_HOLDER:
        if (to.name && strlen(to.name) <= MAX_NAME_BYTES)
            place_by_claim(&forward, &(struct claim){to.holding, call->caller->name, to.name,
                                                     to.doubt, to.bound_to});
        else if (to.bound_to)
            place_by_id(&forward, to.bound_to);
        else
            place_anywhere(&forward);
        break;
    case DESTINATION_SIGNER:
        place_by_claim(&forward,
                       &(struct claim){.about = HOLDING_SIGNATURE, .doubt = DOUBT_REFUSES});
        break;
    case DESTINATION_EVERY_NODE:
        place_everywhere(&forward);
        break;
    }
    free(to.name);
}

static void reading_free(void *context)
{
    struct body_reading *reading = context;

    owner_release(reading->call.caller);
    free(reading);
}

static void on_body(struct http_request *request, struct bytes body, void *context)
{
    struct body_reading *reading = context;

    http_request_on_cancel(request, NULL, NULL);
    reading->forward.has_body = true;
    reading->forward.body = body;
    locate(reading->forward, &reading->call, reading->placement);
    reading_free(reading);
}

static void dispatch_by_route(const struct forward *forward)
{
    struct call call = {.request = forward->request};
    const struct placement *placement = router_admit(forward->cluster->setting.router, &call);

    if (!placement)
        return;
    if (placement->listing) {
        listing_start(forward, placement->listing);
    } else if (placement->reads_body && !forward->has_body) {
        struct body_reading *reading = alloc_zeroed(sizeof(*reading));

        *reading = (struct body_reading){*forward, call, placement};
        owner_retain(call.caller);
        http_request_on_cancel(call.request, reading_free, reading);
        http_request_read_body(call.request, MAX_BODY_BYTES, on_body, reading);
    } else {
        locate(*forward, &call, placement);
    }
}

void dispatch_place(const struct forward *forward, const void *unused)
{
    const char *id = forward->route.id.text[0]
                         ? forward->route.id.text
                         : http_request_header(forward->request, DISPATCH_SANDBOX_HEADER);

    if (id)
        place_by_id(forward, id);
    else
        dispatch_by_route(forward);
}
