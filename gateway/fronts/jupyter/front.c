#include "gateway/fronts/jupyter/front.h"

#include <stdlib.h>

#include "gateway/fronts/jupyter/awaited.h"
#include "gateway/fronts/jupyter/contents/contents.h"
#include "gateway/fronts/jupyter/parking.h"
#include "gateway/fronts/jupyter/registry.h"
#include "gateway/fronts/jupyter/routes.h"
#include "gateway/fronts/jupyter/terminals.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"

struct registry *jupyter_front_new(struct event_base *loop, struct manager *manager,
                                   const struct jupyter_options *options,
                                   const struct keyring *keyring, struct router *router)
{
    struct registry *registry = alloc_zeroed(sizeof(*registry));

    registry->loop = loop;
    registry->manager = manager;
    registry->options = options;
    registry->keyring = keyring;
    registry->base_url = router_base(router);
    registry->started_us = clock_wall_us();
    registry->terminals = terminals_new(loop, manager);
    TAILQ_INIT(&registry->kernels);
    TAILQ_INIT(&registry->bindings);

    manager_announce_kernels(manager, registry_serve, registry);
    registry->observer =
        (struct session_observer){.on_event = registry_follow, .context = registry};
    manager_observe(manager, &registry->observer);
    router_add(router, spec_routes, registry);
    router_add(router, kernel_routes, registry);
    router_add(router, binding_routes, registry);
    router_add(router, terminal_routes, registry);
    router_add(router, event_routes, registry);
    router_add(router, identity_routes, registry);
    registry->contents = contents_new(registry, router);
    return registry;
}

void jupyter_front_free(struct registry *registry)
{
    if (!registry)
        return;
    contents_free(registry->contents);
    terminals_free(registry->terminals);
    awaited_clear(registry);
    parking_clear(registry, NULL);
    session_observer_remove(&registry->observer);
    free(registry);
}
