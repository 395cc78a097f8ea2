#include "gateway/fronts/e2b/front.h"

#include <stdlib.h>

#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/lease.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/template_build.h"
#include "protocol/base/alloc.h"

static const struct {
    const struct route *routes;
    const struct dialect *dialect;
} tables[] = {
    {e2b_code_routes, &e2b_sandbox},
    {e2b_context_routes, &e2b_sandbox},
    {e2b_transfer_routes, &e2b_transfer},
    {e2b_filesystem_routes, &e2b_unary_rpc},
    {e2b_process_routes, &e2b_unary_rpc},
    {e2b_watcher_routes, &e2b_unary_rpc},
    {e2b_process_streams, &e2b_streaming_rpc},
    {e2b_watch_streams, &e2b_streaming_rpc},
    {e2b_sandbox_routes, &e2b_control},
    {e2b_list_routes, &e2b_control},
    {e2b_network_routes, &e2b_control},
    {e2b_pause_routes, &e2b_control},
    {e2b_fork_routes, &e2b_control},
    {e2b_snapshot_routes, &e2b_control},
    {e2b_template_routes, &e2b_control},
    {e2b_tag_routes, &e2b_control},
    {e2b_volume_routes, &e2b_control},
    {e2b_volume_content_routes, &e2b_volume},
    {e2b_template_upload_routes, &e2b_upload},
    {e2b_unsupported_routes, &e2b_control}, /* last: it takes whatever is left */
};

struct e2b *e2b_front_new(struct event_base *loop, struct manager *manager,
                          struct e2b_options options, struct router *router)
{
    struct e2b *e2b = alloc_zeroed(sizeof(*e2b));

    e2b->loop = loop;
    e2b->manager = manager;
    e2b->store = manager_store(manager);
    e2b->router = router;
    e2b->options = options;
    e2b->keepalive_ms = (int64_t)(options.keepalive_s * 1000);
    leases_open(e2b);
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        router_add_in_dialect(router, tables[i].routes, e2b, tables[i].dialect);
    return e2b;
}

void e2b_front_free(struct e2b *e2b)
{
    if (!e2b)
        return;
    template_builds_close(e2b);
    leases_close(e2b);
    free(e2b);
}
