#include <stdlib.h>

#include "gateway/cli/cli.h"
#include "gateway/cli/commands.h"
#include "gateway/cli/image_flag.h"
#include "gateway/cli/limit_flags.h"
#include "gateway/cli/local_previews.h"
#include "gateway/cli/package_flags.h"
#include "gateway/cli/secret_flag.h"
#include "gateway/fronts/mcp/stdio.h"
#include "gateway/server/runtime.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/kernel/public.h"
#include "sessions/kernelspec/public.h"

struct server {
    struct runtime runtime;
    struct mcp *mcp;
    struct mcp_stdio *stdio;
    struct previews *previews;
    bool may_apply;
};

/* Now, while a client still shows its user why a server failed. */
static bool check_choices(const struct config *config, const struct mcp_client *client,
                          struct error *err)
{
    const struct profile *profile =
        owner_choose_profile(NULL, &config->profiles, client->profile, err);

    if (!profile || profile->images.own || !client->kernel ||
        strcasecmp(client->kernel, SQL_KERNEL) == 0)
        return profile != NULL;

    AUTO_FREE char *name = catalog_resolve(profile, client->kernel, config->default_kernel, err);
    return name != NULL;
}

struct wishes {
    const struct string_list *with;
    const struct string_list *secrets;
    const char *image;
    const struct limit_flags *limits;
    const struct mcp_client *client;
};

/* Whoever runs the command is the operator too, so every session has them, whatever its profile. */
static bool grant_wishes(struct config *config, void *context, struct error *err)
{
    const struct wishes *wishes = context;
    AUTO_JSON json_t *wish = package_flags_read(wishes->with, err);

    for (size_t i = 0; wish && i < config->profiles.count; i++) {
        if (!package_policy_add(&config->profiles.items[i]->packages, wish, err))
            return false;
    }
    return wish && image_flag_apply(config, wishes->image, err) &&
           secret_flag_apply(config, wishes->secrets, err) &&
           limit_flags_apply(wishes->limits, config, wishes->client->profile ?: "default", err);
}

static bool open_server(struct server *server, const struct config_sources *sources,
                        const struct mcp_client *client, struct error *err)
{
    struct runtime *runtime = &server->runtime;

    if (!runtime_open(runtime, sources, RUNTIME_PRIVATE_STATE, err) ||
        !check_choices(runtime->config, client, err))
        return false;
    server->previews = local_previews_new(runtime);

    struct mcp_options options = {.profiles = &runtime->config->profiles,
                                  .default_kernel = runtime->config->default_kernel,
                                  .retention_s = runtime->config->manager.retention.age_s,
                                  .may_apply = server->may_apply || runtime->config->mcp_may_apply,
                                  .previews = server->previews,
                                  .open_previews = local_previews_open,
                                  .is_local = true};
    server->mcp = mcp_front_new(runtime->loop, runtime->manager, &options);
    server->stdio = mcp_stdio_new(server->mcp, client, runtime_stop, runtime);
    if (!client->profile && !client->kernel)
        runtime_warm_up(runtime);
    return true;
}

static void close_server(struct server *server)
{
    mcp_front_free(server->mcp);
    mcp_stdio_free(server->stdio);
    local_previews_free(server->previews);
    runtime_close(&server->runtime);
}

int command_mcp(int argc, char **argv)
{
    AUTO_STRINGS struct string_list mounts = {0};
    AUTO_STRINGS struct string_list with = {0};
    AUTO_STRINGS struct string_list secrets = {0};
    CLEANUP(limit_flags_clear) struct limit_flags limits = {0};
    struct mcp_client client = {.scope = "stdio", .revision = REVISION_2025_11_25};
    struct wishes wishes = {
        .with = &with, .secrets = &secrets, .limits = &limits, .client = &client};
    struct config_sources sources = {.mounts = &mounts, .amend = grant_wishes, .context = &wishes};
    bool may_apply = false;
    const struct flag flags[] = {
        {"kernel", 'k', "NAME", "The kernelspec or language for code that names none (python3)",
         .value = &client.kernel},
        {"mount", 0, "HOST:JAIL[:ro|rw|cow]", "Share a folder with the sandbox; may be repeated",
         .values = &mounts},
        PACKAGE_FLAG(&with),
        IMAGE_FLAG(&wishes.image),
        LIMIT_FLAG(&limits),
        ALLOW_HOST_FLAG(&limits),
        SECRET_FLAG(&secrets),
        {"allow-apply", 0, NULL, "Let the agent write a cow mount's changes to your folder",
         .is_on = &may_apply},
        {"profile", 0, "NAME", "The limits and mounts to use (default)", .value = &client.profile},
        {"config", 0, "FILE", "Read profiles from this JSON file", .value = &sources.file},
        {0},
    };
    const struct usage usage = {
        "mcp [OPTION]...",
        "Serve jailed kernels to an agent by the Model Context Protocol, on standard input and\n"
        "output and with no server.\n\n"
        "The agent's client runs this for you. Its sessions end when it exits. Their files stay\n"
        "for retention_s, a week by default, in a folder that the results name.",
        flags, NULL};
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;

    CLEANUP(close_server) struct server server = {.may_apply = may_apply};
    struct error err;

    if (!open_server(&server, &sources, &client, &err))
        return cli_fail(&err);
    runtime_run(&server.runtime);
    return EXIT_SUCCESS;
}
