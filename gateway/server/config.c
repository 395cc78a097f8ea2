#include "gateway/server/config.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#include "gateway/server/config_audit.h"
#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/path.h"

#define MAX_FILE_BYTES MIB

enum {
    DAY_S = 86400,
    MAX_COUNT = 1000000
};

static const char *const keys[] = {
    "allow_anonymous",
    "allow_hosts",
    "allow_origins",
    "audit",
    "base_url",
    "cache_mb",
    "cgroup_parent",
    "cgroups",
    "client_backlog_bytes",
    "cull_connected",
    "default_kernel",
    "disk_reserve_mb",
    "e2b_public_traffic",
    "keep_sessions",
    "keepalive_s",
    "linger_s",
    "listen",
    "log_format",
    "log_level",
    "max_connections",
    "max_memory_mb",
    "max_sessions",
    "max_snapshots",
    "max_snapshots_mb",
    "max_starting",
    "max_stopped_mb",
    "max_stopped_sessions",
    "max_waiting",
    "mcp_may_apply",
    "node",
    "peer_forget_s",
    "move_on_quit_s",
    "peer_grace_s",
    "peer_timeout_s",
    "peers",
    "ping_interval_s",
    "preview_domain",
    "profiles",
    "replay_s",
    "request_timeout_s",
    "retention_s",
    "save_timeout_s",
    "start_timeout_s",
    "state_dir",
    "tls",
    "token",
    "tokens",
    "uid_range",
    NULL,
};

char *config_default_state_dir(void)
{
    AUTO_FREE char *parent = layout_user_directory("XDG_STATE_HOME", ".local/state");

    return path_resolve(parent, "cellblock");
}

static void anchor_path(json_t *object, const char *key, const char *base)
{
    const char *path = json_string_value(json_object_get(object, key));

    if (path && path[0]) {
        AUTO_FREE char *absolute = path_resolve(base, path);
        json_object_set_new(object, key, json_string_nocheck(absolute));
    }
}

/* Relative paths lie beside the file that names them, or under the working directory for flags. */
static void anchor_paths(json_t *json, const char *base)
{
    anchor_path(json, "state_dir", base);
    anchor_path(json_object_get(json, "tls"), "cert", base);
    anchor_path(json_object_get(json, "tls"), "key", base);
}

static bool read_tls(struct config *config, struct error *err)
{
    static const char *const tls_keys[] = {"cert", "key", NULL};
    json_t *tls = NULL;

    if (!json_field_object(config->json, "tls", &tls, err))
        return false;
    if (!tls)
        return true;
    if (!json_field_only(tls, tls_keys, err) || !json_field_require(tls, "cert", err) ||
        !json_field_require(tls, "key", err) ||
        !json_field_string(tls, "cert", &config->http.tls_cert, err) ||
        !json_field_string(tls, "key", &config->http.tls_key, err))
        return error_wrap(err, "\"tls\"");
    string_list_add(&config->secrets, config->http.tls_key);
    return true;
}

static bool read_http(struct config *config, struct error *err)
{
    const json_t *json = config->json;
    int64_t max_connections = 4096;
    double timeout_s = 30;

    config->http.listen = "127.0.0.1:9888";
    config->base_url = "/";
    if (!json_field_string(json, "listen", &config->http.listen, err) ||
        !json_field_string(json, "base_url", &config->base_url, err) ||
        !json_field_integer(json, "max_connections", 1, MAX_COUNT, &max_connections, err) ||
        !json_field_number(json, "request_timeout_s", 0.1, DAY_S, &timeout_s, err))
        return false;
    config->http.max_connections = (size_t)max_connections;
    config->http.request_timeout_ms = (int64_t)(timeout_s * 1000);
    return read_tls(config, err);
}

static bool read_access(struct config *config, struct error *err)
{
    const json_t *json = config->json;

    return json_field_string(json, "token", &config->token, err) &&
           json_field_bool(json, "allow_anonymous", &config->access.allow_anonymous, err) &&
           json_field_bool(json, "mcp_may_apply", &config->mcp_may_apply, err) &&
           json_field_strings(json, "allow_hosts", &config->access.hosts, err) &&
           json_field_strings(json, "allow_origins", &config->access.origins, err);
}

static bool read_tokens(struct config *config, const char *file, const char *base,
                        struct error *err)
{
    struct keyring_source source = {.file = file, .base = base, .profiles = &config->profiles};

    if (!json_field_array(config->json, "tokens", &source.tokens, err))
        return false;
    if (json_array_size(source.tokens) > 0 && config->access.allow_anonymous) {
        return error_set(
            err, ERROR_INVALID,
            "\"allow_anonymous\" makes everyone the admin, so it rules out \"tokens\"");
    }
    return keyring_read(&config->access.keyring, &source, &config->secrets, err);
}

static bool read_uid_range(struct config *config, struct error *err)
{
    static const char *const range_keys[] = {"first", "count", NULL};
    json_t *range = NULL;
    int64_t first = 0;
    int64_t count = 0;

    if (!json_field_object(config->json, "uid_range", &range, err))
        return false;
    if (range &&
        (!json_field_only(range, range_keys, err) || !json_field_require(range, "first", err) ||
         !json_field_require(range, "count", err) ||
         !json_field_integer(range, "first", 1, INT32_MAX, &first, err) ||
         !json_field_integer(range, "count", 1, INT32_MAX, &count, err)))
        return error_wrap(err, "\"uid_range\"");
    config->manager.host_ids = (struct host_ids){(uint32_t)first, (uint32_t)count, 0};
    return true;
}

static int64_t count_cores(void)
{
    cpu_set_t cores;

    return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

static bool read_manager(struct config *config, struct error *err)
{
    struct manager_options *options = &config->manager;
    const json_t *json = config->json;

    options->profiles = &config->profiles;
    options->secrets = &config->secrets;
    options->cache_mb = 20480;
    options->max_sessions = 1000;
    options->max_starting = MAX(count_cores(), 2);
    options->max_waiting = MAX_COUNT;
    options->start_timeout_s = 60;
    options->save_timeout_s = 60;
    options->max_snapshots = 100;
    config->linger_s = 600;
    return json_field_string(json, "state_dir", &options->state_dir, err) &&
           json_field_integer(json, "cache_mb", 0, INT32_MAX, &options->cache_mb, err) &&
           json_field_integer(json, "max_sessions", 1, MAX_COUNT, &options->max_sessions, err) &&
           json_field_integer(json, "max_memory_mb", 1, INT32_MAX, &options->max_memory_mb, err) &&
           json_field_integer(json, "max_starting", 1, MAX_COUNT, &options->max_starting, err) &&
           json_field_integer(json, "max_waiting", 0, MAX_COUNT, &options->max_waiting, err) &&
           json_field_number(json, "start_timeout_s", 0.1, DAY_S, &options->start_timeout_s, err) &&
           json_field_number(json, "save_timeout_s", 0.1, DAY_S, &options->save_timeout_s, err) &&
           json_field_integer(json, "max_snapshots", 0, 10000, &options->max_snapshots, err) &&
           json_field_integer(json, "max_snapshots_mb", 1, INT32_MAX, &options->max_snapshots_mb,
                              err) &&
           retention_limits_read(&options->retention, json, err) &&
           json_field_bool(json, "keep_sessions", &config->keeps_sessions, err) &&
           json_field_number(json, "linger_s", 0, 30.0 * DAY_S, &config->linger_s, err) &&
           json_field_bool(json, "cull_connected", &options->cull_connected, err) &&
           json_field_string(json, "default_kernel", &config->default_kernel, err) &&
           limiter_options_read(&options->limiter, json, err) && read_uid_range(config, err);
}

static bool read_jupyter(struct config *config, struct error *err)
{
    struct jupyter_options *options = &config->jupyter;
    const json_t *json = config->json;

    *options = (struct jupyter_options){.profiles = &config->profiles,
                                        .default_kernel = config->default_kernel,
                                        .ping_interval_s = 20,
                                        .replay_s = 3600,
                                        .backlog_bytes = 24 * MIB};
    return json_field_number(json, "ping_interval_s", 0.01, DAY_S, &options->ping_interval_s,
                             err) &&
           json_field_number(json, "replay_s", 0, 30 * DAY_S, &options->replay_s, err) &&
           json_field_integer(json, "client_backlog_bytes", 64 * KIB, INT32_MAX,
                              &options->backlog_bytes, err);
}

static bool read_v1(struct config *config, struct error *err)
{
    config->v1 = (struct v1_options){
        .profiles = &config->profiles,
        .default_kernel = config->default_kernel,
        .keepalive_s = 15,
        .is_anonymous = json_is_true(json_object_get(config->json, "allow_anonymous"))};
    return json_field_number(config->json, "keepalive_s", 0.01, DAY_S, &config->v1.keepalive_s,
                             err);
}

static bool read_logging(struct config *config, struct error *err)
{
    const char *format = "text";
    enum log_level level;

    if (!json_field_string(config->json, "log_level", &config->log_level, err) ||
        !json_field_string(config->json, "log_format", &format, err))
        return false;
    if (config->log_level && !log_level_parse(config->log_level, &level))
        return error_set(err, ERROR_INVALID, "\"log_level\" must be debug, info, warning or error");
    config->logs_json = strcmp(format, "json") == 0;
    return config->logs_json || strcmp(format, "text") == 0 ||
           error_set(err, ERROR_INVALID, "\"log_format\" must be text or json");
}

void config_set_up_log(const struct config *config, enum log_level usual)
{
    enum log_level level = usual;

    if (config->log_level)
        log_level_parse(config->log_level, &level);
    log_set_level(level);
    log_set_json(config->logs_json);
}

static bool read_sections(struct config *config, const char *base, struct error *err)
{
    json_t *profiles = NULL;

    config->profiles.state_dir = json_string_value(json_object_get(config->json, "state_dir"));
    return json_field_only(config->json, keys, err) && read_logging(config, err) &&
           read_http(config, err) && read_access(config, err) && read_manager(config, err) &&
           read_jupyter(config, err) && read_v1(config, err) &&
           preview_options_read(&config->previews, config->json, err) &&
           cluster_options_read(&config->cluster, config->json, err) &&
           config_audit_read(config, base, err) &&
           json_field_object(config->json, "profiles", &profiles, err) &&
           profiles_read(&config->profiles, profiles, base, err);
}

static bool add_mounts(struct config *config, const struct string_list *mounts, const char *base,
                       struct error *err)
{
    for (size_t i = 0; mounts && i < mounts->count; i++) {
        for (size_t j = 0; j < config->profiles.count; j++) {
            if (!profile_add_mount(config->profiles.items[j], mounts->items[i], base, err))
                return false;
        }
    }
    return true;
}

static bool load(struct config *config, const struct config_sources *sources, struct error *err)
{
    AUTO_FREE char *working = layout_absolute(".");
    AUTO_FREE char *file = sources->file ? layout_absolute(sources->file) : NULL;
    AUTO_FREE char *base = file ? path_parent(file) : alloc_string(working);
    AUTO_FREE char *state_dir = config_default_state_dir();

    config->json = file ? json_read_object(file, MAX_FILE_BYTES, err) : json_object();
    if (!config->json)
        return false;
    anchor_paths(config->json, base);
    anchor_paths(sources->overrides, working);
    json_object_update_recursive(config->json, sources->overrides);
    if (!json_field_require(config->json, "state_dir", err))
        json_object_set_new(config->json, "state_dir", json_string_nocheck(state_dir));

    if (!read_sections(config, base, err) || !read_tokens(config, file, base, err))
        return file ? error_wrap(err, "%s", file) : false;
    if (file && config->token)
        string_list_add(&config->secrets, file);
    for (size_t i = 0; i < config->profiles.count; i++)
        profile_list_secret_files(config->profiles.items[i], file, &config->secrets);
    return add_mounts(config, sources->mounts, working, err);
}

struct config *config_load(const struct config_sources *sources, struct error *err)
{
    struct config *config = alloc_zeroed(sizeof(*config));

    if (load(config, sources, err) &&
        (!sources->amend || sources->amend(config, sources->context, err)))
        return config;
    config_free(config);
    return NULL;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    profiles_clear(&config->profiles);
    string_list_clear(&config->secrets);
    keyring_clear(&config->access.keyring);
    string_list_clear(&config->access.hosts);
    string_list_clear(&config->access.origins);
    free(config->audit_path);
    json_decref(config->json);
    free(config);
}
