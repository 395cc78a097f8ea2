#include "gateway/cli/serve.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "gateway/cli/banner.h"
#include "gateway/cli/cli.h"
#include "gateway/cli/commands.h"
#include "gateway/cli/limit_flags.h"
#include "gateway/cluster/cluster.h"
#include "gateway/fronts/console/front.h"
#include "gateway/fronts/e2b/front.h"
#include "gateway/fronts/e2b/traffic.h"
#include "gateway/fronts/jupyter/front.h"
#include "gateway/fronts/mcp/http.h"
#include "gateway/fronts/preview/front.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/server/admin_routes.h"
#include "gateway/server/runtime.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/watch.h"
#include "sessions/session/public.h"
#include "sessions/store/public.h"

struct gateway {
    struct runtime runtime;
    const struct serve_guest *guest;
    struct token token;
    struct issued_tokens *tokens;
    struct token_spreader spreader;
    struct router *router;
    struct registry *jupyter;
    struct previews previews;
    struct preview_front *preview_front;
    struct v1 *v1;
    struct e2b *e2b;
    struct mcp *mcp;
    struct console *console;
    struct operations *operations;
    struct http_server *server;
    struct cluster *cluster;
    struct watch *quit_signal;
    bool is_serving;
    bool must_quit;
};

static void warn_of_exposure(const struct gateway *gateway)
{
    const struct config *config = gateway->runtime.config;

    if (config->access.allow_anonymous)
        log_warning(NULL, "anyone who can connect can run code (allow_anonymous)");
    else if (!http_server_is_local(gateway->server) && !config->http.tls_cert)
        log_warning(NULL, "without TLS, tokens and code cross the network in the clear");
}

static bool join_cluster(struct gateway *gateway, struct error *err)
{
    const struct config *config = gateway->runtime.config;

    if (!config->cluster.has_peers)
        return true;
    gateway->cluster =
        cluster_new(&(struct cluster_setting){.loop = gateway->runtime.loop,
                                              .options = &config->cluster,
                                              .access = &config->access,
                                              .manager = gateway->runtime.manager,
                                              .max_sessions = config->manager.max_sessions,
                                              .retention = &config->manager.retention,
                                              .server = gateway->server,
                                              .router = gateway->router,
                                              .tokens = gateway->tokens,
                                              .jupyter = gateway->jupyter,
                                              .e2b = gateway->e2b},
                    err);
    return gateway->cluster != NULL;
}

static struct owner *find_owner(const char *name, void *keyring)
{
    return keyring_find_by_name(keyring, name);
}

static bool adopt_sessions(struct runtime *runtime, struct error *err)
{
    struct config *config = runtime->config;
    struct adoption_options options = {&config->profiles, config->linger_s, find_owner,
                                       &config->access.keyring};

    /* A start that fails or is stopped must not cost what the last gateway left. */
    runtime->may_leave_sessions = true;
    return adoption_run(runtime->manager, &options, err);
}

static bool open_audit_log(struct runtime *runtime, struct error *err)
{
    CLEANUP(token_clear) struct token key = {0};
    struct audit_options options = runtime->config->audit;

    if (!token_from_state(&key, runtime->config->manager.state_dir, "audit.key", err))
        return error_wrap(err, "the audit log's key");
    options.key = key.text;
    return audit_open(runtime->loop, &options, err);
}

/* No gateway will follow, as when the machine shuts down, so even kept sessions go to sleep. Those
 * that are being adopted cannot yet. */
static void quit(void *context)
{
    struct gateway *gateway = context;

    gateway->must_quit = true;
    if (!gateway->is_serving)
        return;
    gateway->runtime.may_leave_sessions = false;
    drain_quit(gateway->operations->drain, gateway->runtime.config->cluster.move_on_quit_s);
}

static void open_previews(struct gateway *gateway)
{
    struct config *config = gateway->runtime.config;

    gateway->previews = (struct previews){.loop = gateway->runtime.loop,
                                          .manager = gateway->runtime.manager,
                                          .access = &config->access,
                                          .options = &config->previews};
    config->v1.previews = &gateway->previews;
    gateway->preview_front = preview_front_new(&gateway->previews, gateway->router);
}

static bool open_gateway(struct gateway *gateway, const struct config_sources *sources,
                         struct error *err)
{
    struct runtime *runtime = &gateway->runtime;

    if (!runtime_open(runtime, sources, RUNTIME_SHARED_STATE, err))
        return false;
    gateway->quit_signal = watch_signal(runtime->loop, SIGQUIT, quit, gateway);

    struct config *config = runtime->config;
    if (!token_obtain(&gateway->token, config->token, config->manager.state_dir, err) ||
        !keyring_add_admin(&config->access.keyring, gateway->token.text, err))
        return false;
    if (config->audit.file.path && !open_audit_log(runtime, err))
        return false;
    gateway->tokens = issued_tokens_open(runtime->loop, manager_store(runtime->manager),
                                         &config->access.keyring, err);
    if (!gateway->tokens)
        return false;
    config->access.sign_outs = issued_tokens_sign_outs(gateway->tokens);
    gateway->router = router_new(config->base_url, &config->access, err);
    if (!gateway->router)
        return false;
    gateway->jupyter = jupyter_front_new(runtime->loop, runtime->manager, &config->jupyter,
                                         &config->access.keyring, gateway->router);
    if (!adopt_sessions(runtime, err))
        return false;
    open_previews(gateway);
    gateway->v1 =
        v1_front_new(runtime->loop, runtime->manager, &config->v1, router_base(gateway->router));
    v1_add_routes(gateway->v1, gateway->router);
    gateway->e2b = e2b_front_new(runtime->loop, runtime->manager,
                                 (struct e2b_options){&config->access, &config->profiles,
                                                      config->default_kernel,
                                                      config->v1.keepalive_s, &gateway->previews},
                                 gateway->router);
    gateway->previews.gate = e2b_traffic_gate(gateway->e2b);
    gateway->mcp = mcp_front_new(
        runtime->loop, runtime->manager,
        &(struct mcp_options){.profiles = &config->profiles,
                              .previews = &gateway->previews,
                              .may_apply = config->mcp_may_apply && !config->v1.is_anonymous,
                              .default_kernel = config->default_kernel,
                              .keepalive_s = config->v1.keepalive_s});
    mcp_http_add_routes(gateway->mcp, gateway->router);
    gateway->console = console_front_new(&config->access, &gateway->spreader, gateway->router);

    config->http.on_request = router_dispatch;
    config->http.context = gateway->router;
    config->http.overflow = (struct overflow_place){manager_state_dir(runtime->manager)->path,
                                                    manager_reserve_bytes(runtime->manager)};
    gateway->server = http_server_new(runtime->loop, &config->http, err);
    if (!gateway->server || !join_cluster(gateway, err))
        return false;
    gateway->previews.server = gateway->server;
    gateway->operations =
        operations_front_new(runtime, sources, gateway->tokens, gateway->server, gateway->router);
    if (gateway->cluster) {
        drain_set_mover(gateway->operations->drain, cluster_mover(gateway->cluster));
        gateway->operations->spreader = gateway->spreader = cluster_spreader(gateway->cluster);
    }

    const char *address = http_server_address(gateway->server);
    config->access.loopback =
        http_server_is_local(gateway->server) && !bytes_starts_with(bytes_of(address), "unix:");
    runtime_warm_up(runtime);
    warn_of_exposure(gateway);
    if (gateway->guest)
        return gateway->guest->on_open(runtime, address, gateway->token.text,
                                       gateway->guest->context, err);
    banner_print(config, address, router_base(gateway->router), &gateway->token, gateway->console);
    return true;
}

static void close_gateway(struct gateway *gateway)
{
    if (gateway->guest)
        gateway->guest->on_close(gateway->guest->context);
    watch_free(gateway->quit_signal);
    operations_front_free(gateway->operations);
    mcp_front_free(gateway->mcp);
    http_server_free(gateway->server);
    cluster_free(gateway->cluster);
    preview_front_free(gateway->preview_front);
    console_front_free(gateway->console);
    e2b_front_free(gateway->e2b);
    v1_front_free(gateway->v1);
    jupyter_front_free(gateway->jupyter);
    router_free(gateway->router);
    issued_tokens_free(gateway->tokens);
    token_clear(&gateway->token);
    audit_close();
    runtime_close(&gateway->runtime);
}

/* Freeing anything would end it, so the sessions' cgroups and sockets stay as they are. */
static _Noreturn void leave_sessions(struct gateway *gateway, int status)
{
    adoption_leave(gateway->runtime.manager);
    audit_close();
    _exit(status);
}

int serve(const struct config_sources *sources, const struct serve_guest *guest)
{
    CLEANUP(close_gateway) struct gateway gateway = {.guest = guest};
    struct runtime *runtime = &gateway.runtime;
    struct error err;

    if (!open_gateway(&gateway, sources, &err)) {
        int status = cli_fail(&err);

        if (runtime->may_leave_sessions && manager_session_count(runtime->manager) > 0)
            leave_sessions(&gateway, status);
        return status;
    }
    runtime->may_leave_sessions = runtime->config->keeps_sessions;
    gateway.is_serving = true;
    if (gateway.must_quit)
        quit(&gateway);
    runtime_run(runtime);
    if (runtime->is_leaving)
        leave_sessions(&gateway, EXIT_SUCCESS);
    return EXIT_SUCCESS;
}

/* Only "default", so that a flag never loosens a profile that is meant to be tighter. */
static bool apply_limit_flags(struct config *config, void *flags, struct error *err)
{
    return limit_flags_apply(flags, config, "default", err);
}

int command_serve(int argc, char **argv)
{
    AUTO_STRINGS struct string_list mounts = {0};
    CLEANUP(limit_flags_clear) struct limit_flags limits = {0};
    struct config_sources sources = {
        .mounts = &mounts, .amend = apply_limit_flags, .context = &limits};
    struct {
        const char *listen, *state_dir, *base_url, *tls_cert, *tls_key, *log_level, *cgroup_parent,
            *log_format, *node, *peers;
    } given = {0};
    const struct flag flags[] = {
        {"listen", 0, "ADDRESS", "HOST:PORT or unix:PATH (127.0.0.1:9888)", .value = &given.listen},
        {"state-dir", 0, "DIR", "Keep the token and workspaces here (~/.local/state/cellblock)",
         .value = &given.state_dir},
        {"config", 0, "FILE", "Read settings from this JSON file", .value = &sources.file},
        {"mount", 0, "HOST:JAIL[:ro|rw|cow]", "Share a folder with every kernel; may be repeated",
         .values = &mounts},
        LIMIT_FLAG(&limits),
        ALLOW_HOST_FLAG(&limits),
        {"base-url", 0, "PATH", "Serve everything under this path", .value = &given.base_url},
        {"tls-cert", 0, "FILE", "Serve HTTPS with this PEM certificate", .value = &given.tls_cert},
        {"tls-key", 0, "FILE", "And this PEM key", .value = &given.tls_key},
        {"log-level", 0, "LEVEL", "debug, info, warning or error (info)",
         .value = &given.log_level},
        {"log-format", 0, "FORMAT", "text or json (text)", .value = &given.log_format},
        {"cgroup-parent", 0, "CGROUP", "On cgroup v2, move to this one and keep sessions there",
         .value = &given.cgroup_parent},
        {"node", 0, "NAME", "Tag ids with this name, as one node of a cluster",
         .value = &given.node},
        {"peers", 0, "SOURCE", "Find the other nodes in file:PATH or dns:NAME:PORT",
         .value = &given.peers},
        {0},
    };
    const struct usage usage = {
        "serve [OPTION]...",
        "Serve jailed kernels over HTTP and WebSocket.\n\n"
        "Clients need the token: $CELLBLOCK_TOKEN, the config's \"token\", or else the file\n"
        "\"token\" that is made in the state directory.",
        flags, NULL};
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;

    json_t *tls = given.tls_cert || given.tls_key
                      ? json_pack("{ss* ss*}", "cert", given.tls_cert, "key", given.tls_key)
                      : NULL;
    AUTO_JSON json_t *overrides =
        json_pack("{ss* ss* ss* ss* ss* ss* ss* ss* so*}", "listen", given.listen, "state_dir",
                  given.state_dir, "base_url", given.base_url, "log_level", given.log_level,
                  "cgroup_parent", given.cgroup_parent, "log_format", given.log_format, "node",
                  given.node, "peers", given.peers, "tls", tls);
    if (!overrides)
        return cli_misuse(argv[0], "an option's value is not UTF-8");
    sources.overrides = overrides;
    return serve(&sources, NULL);
}
