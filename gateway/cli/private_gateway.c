#include "gateway/cli/private_gateway.h"

#include <fcntl.h>
#include <stdlib.h>

#include "gateway/cli/cli.h"
#include "gateway/cli/commands.h"
#include "gateway/cli/folder_backup.h"
#include "gateway/cli/image_flag.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/server/runtime.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/packet.h"
#include "protocol/base/uuid.h"
#include "protocol/base/watch.h"

struct wishes {
    struct shared_folder folder;
    const struct string_list *hosts;
    const char *image;
};

struct private_gateway {
    struct runtime runtime;
    struct access_options access;
    struct uuid token;
    struct router *router;
    struct v1 *v1;
    int directory_fd;
    struct http_server *server;
    struct watch *owner;
    struct folder_backup backup;
};

/* Whoever runs the command is the operator too, so each host that they name may be asked for. */
static bool amend(struct config *config, void *context, struct error *err)
{
    const struct wishes *wishes = context;
    AUTO_JSON json_t *hosts =
        json_pack("{so*}", "--allow-host", string_list_to_json(wishes->hosts));

    for (size_t i = 0; i < config->profiles.count; i++) {
        if (!egress_rules_read(hosts, "--allow-host", &config->profiles.items[i]->network.ceiling,
                               err))
            return false;
    }

    /* Standard error is the code's, and most hosts would add the same lines to it at every run. */
    config->manager.limiter.accepts_soft = true;
    return image_flag_apply(config, wishes->image, err) &&
           shared_folder_mount(config, &wishes->folder, err);
}

static void on_owner_gone(void *context)
{
    struct private_gateway *gateway = context;

    watch_pause(gateway->owner);
    runtime_stop(&gateway->runtime);
}

static bool listen_in_state_dir(struct private_gateway *gateway, struct error *err)
{
    const char *directory = gateway->runtime.own_state_dir;

    gateway->directory_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (gateway->directory_fd < 0)
        return error_errno(err, "open %s", directory);

    /* By way of the descriptor, because the directory's own path may be too long for a socket. */
    AUTO_FREE char *address =
        alloc_format("unix:/proc/self/fd/%d/" PRIVATE_GATEWAY_SOCKET, gateway->directory_fd);
    struct http_server_options options = {
        .listen = address, .on_request = router_dispatch, .context = gateway->router};

    gateway->server = http_server_new(gateway->runtime.loop, &options, err);
    return gateway->server != NULL;
}

static bool open_gateway(struct private_gateway *gateway, const struct config_sources *sources,
                         struct error *err)
{
    struct runtime *runtime = &gateway->runtime;
    const struct wishes *wishes = sources->context;

    gateway->token = uuid_new();
    if (!runtime_open(runtime, sources, RUNTIME_BRIEF_STATE, err) ||
        !folder_backup_begin(&gateway->backup, runtime, runtime->own_state_dir, &wishes->folder,
                             err) ||
        !keyring_add_admin(&gateway->access.keyring, gateway->token.text, err))
        return false;
    gateway->router = router_new("/", &gateway->access, err);
    if (!gateway->router)
        return false;
    gateway->v1 = v1_front_new(runtime->loop, runtime->manager, &runtime->config->v1,
                               router_base(gateway->router));
    v1_add_routes(gateway->v1, gateway->router);
    gateway->owner = watch_readable(runtime->loop, PRIVATE_GATEWAY_FD, on_owner_gone, gateway);
    return listen_in_state_dir(gateway, err);
}

static void close_gateway(struct private_gateway *gateway)
{
    watch_free(gateway->owner);
    http_server_free(gateway->server);
    fd_close(&gateway->directory_fd);
    v1_front_free(gateway->v1);
    router_free(gateway->router);
    keyring_clear(&gateway->access.keyring);
    folder_backup_end(&gateway->backup);
    runtime_close(&gateway->runtime);
}

static int serve(const struct config_sources *sources)
{
    CLEANUP(close_gateway) struct private_gateway gateway = {.directory_fd = -1};
    struct error err;
    bool is_open = open_gateway(&gateway, sources, &err);
    AUTO_JSON json_t *news = is_open ? json_pack("{ss}", "token", gateway.token.text)
                                     : json_pack("{ss}", "error", err.message);
    struct rights directory = {{gateway.directory_fd}, 1};

    if (!packet_send(PRIVATE_GATEWAY_FD, news, is_open ? &directory : NULL, &err) || !is_open)
        return EXIT_FAILURE;

    /* What befalls the session from now on reaches the command through the API. */
    if (!json_object_get(gateway.runtime.config->json, "log_level"))
        log_set_level(LOG_LEVEL_ERROR);
    runtime_run(&gateway.runtime);
    return EXIT_SUCCESS;
}

int command_private_gateway(int argc, char **argv)
{
    AUTO_STRINGS struct string_list mounts = {0};
    AUTO_STRINGS struct string_list hosts = {0};
    struct wishes wishes = {.hosts = &hosts};
    struct config_sources sources = {.mounts = &mounts, .amend = amend, .context = &wishes};
    const struct flag flags[] = {
        {"config", 0, "FILE", "Read settings from this JSON file", .value = &sources.file},
        {"mount", 0, "HOST:JAIL[:ro|rw|cow]", "Share a folder; may be repeated", .values = &mounts},
        {"allow-host", 0, "HOST", "Let sessions ask for this host", .values = &hosts},
        IMAGE_FLAG(&wishes.image),
        {"folder", 0, "DIR", "Share the command's own folder", .value = &wishes.folder.path},
        {"files", 0, "ro|rw", "And in this way", .value = &wishes.folder.access},
        {"notebook", 0, "FILE", "But keep this read-only", .value = &wishes.folder.notebook},
        {"output", 0, "FILE", "Keep no backup of this", .value = &wishes.folder.output},
        {"no-backup", 0, NULL, "Or of anything", .is_on = &wishes.folder.skips_backup},
        {0},
    };
    const struct usage usage = {"private-gateway [OPTION]...",
                                "Serve one 'cellblock run' or 'cellblock exec', which starts this.",
                                flags, NULL};
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    if (fcntl(PRIVATE_GATEWAY_FD, F_SETFD, FD_CLOEXEC) < 0)
        return cli_misuse(argv[0], "only 'cellblock run' and 'cellblock exec' can start this");
    return serve(&sources);
}
