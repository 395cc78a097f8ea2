#include "gateway/cli/local_previews.h"

#include <stdlib.h>

#include "gateway/fronts/preview/front.h"
#include "protocol/base/alloc.h"
#include "protocol/base/uuid.h"

struct local_previews {
    struct previews previews; /* first, since it stands for the whole */
    struct access_options access;
    struct router *router;
    struct preview_front *front;
    struct http_server *server;
};

struct previews *local_previews_new(struct runtime *runtime)
{
    static const struct preview_options options = {.domain = "localhost"};
    struct local_previews *local = alloc_zeroed(sizeof(*local));

    local->access.loopback = true;
    local->previews = (struct previews){.loop = runtime->loop,
                                        .manager = runtime->manager,
                                        .access = &local->access,
                                        .options = &options};
    return &local->previews;
}

/* A link is signed with a token, which here is told to nobody. */
static bool prepare(struct local_previews *local, struct error *err)
{
    keyring_clear(&local->access.keyring);
    if (!keyring_add_admin(&local->access.keyring, uuid_new().text, err))
        return false;
    local->router = router_new("/", &local->access, err);
    if (local->router)
        local->front = preview_front_new(&local->previews, local->router);
    return local->router != NULL;
}

bool local_previews_open(struct previews *previews, struct error *err)
{
    struct local_previews *local = (struct local_previews *)previews;

    if (local->server)
        return true;
    if (!local->router && !prepare(local, err))
        return false;

    struct http_server_options options = {
        .listen = "127.0.0.1:0", .on_request = router_dispatch, .context = local->router};
    previews->server = local->server = http_server_new(previews->loop, &options, err);
    return local->server != NULL;
}

void local_previews_free(struct previews *previews)
{
    struct local_previews *local = (struct local_previews *)previews;

    if (!local)
        return;
    http_server_free(local->server);
    preview_front_free(local->front);
    router_free(local->router);
    keyring_clear(&local->access.keyring);
    free(local);
}
