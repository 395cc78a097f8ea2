#include "gateway/server/reload.h"

#include "gateway/server/token.h"
#include "protocol/base/log.h"
#include "sessions/store/public.h"

#define SWAP(one, other)             \
    do {                             \
        __auto_type swapped = (one); \
        (one) = (other);             \
        (other) = swapped;           \
    } while (0)

static bool can_change(const char *key)
{
    static const char *const keys[] = {
        "allow_anonymous", "allow_hosts", "allow_origins", "log_format", "log_level",
        "profiles",        "tls",         "token",         "tokens"};

    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        if (strcmp(keys[i], key) == 0)
            return true;
    }
    return false;
}

static void warn_of_fixed_keys(json_t *running, json_t *fresh)
{
    json_t *both = json_copy(running);
    const char *key;
    json_t *value;

    json_object_update(both, fresh);
    json_object_foreach (both, key, value) {
        if (!can_change(key) &&
            !json_equal(json_object_get(running, key), json_object_get(fresh, key)))
            log_warning(NULL, "the change to \"%s\" takes effect at the next start", key);
    }
    json_decref(both);
}

static void cut_off(const struct owner *owner, void *server)
{
    log_info(NULL, "closing the connections of the token \"%s\"", owner->name);
    http_server_close_tagged(server, owner);
}

/* The fronts point into the running config, so it is changed in place. */
static void take_access(struct access_options *running, struct access_options *fresh,
                        struct http_server *server)
{
    if (running->allow_anonymous && !fresh->allow_anonymous)
        cut_off(keyring_find_by_name(&running->keyring, OWNER_ADMIN), server);
    running->allow_anonymous = fresh->allow_anonymous;
    SWAP(running->hosts, fresh->hosts);
    SWAP(running->origins, fresh->origins);
    keyring_update(&running->keyring, &fresh->keyring, cut_off, server);
}

static bool add_own_token(const struct config *running, struct config *fresh, struct error *err)
{
    CLEANUP(token_clear) struct token token = {0};
    const struct keyring *ring = &running->access.keyring;

    if (!token_obtain(&token, fresh->token, running->manager.state_dir, err))
        return false;
    if (running->cluster.has_peers &&
        keyring_find(ring, token.text) != keyring_find_by_name(ring, OWNER_ADMIN))
        return error_set(err, ERROR_INVALID,
                         "nodes know each other by \"token\", so changing it takes a restart");
    return keyring_add_admin(&fresh->access.keyring, token.text, err);
}

static bool take(const struct reloader *reloader, struct config *fresh, struct error *err)
{
    struct runtime *runtime = reloader->runtime;
    struct config *running = runtime->config;

    /* The certificate is the last step that can fail, and the first that changes anything. */
    if (!add_own_token(running, fresh, err) ||
        !manager_check_profiles(runtime->manager, &fresh->profiles, &fresh->secrets, err) ||
        !http_server_renew_tls(reloader->server, fresh->http.tls_cert, fresh->http.tls_key, err))
        return false;
    config_set_up_log(fresh, LOG_LEVEL_INFO);
    take_access(&running->access, &fresh->access, reloader->server);
    issued_tokens_follow_config(reloader->tokens);
    for (size_t i = 0; i < running->profiles.count; i++)
        running->profiles.items[i]->is_retired = true;
    SWAP(running->profiles, fresh->profiles);
    manager_take_profiles(runtime->manager, &running->profiles, &fresh->secrets);
    runtime_warm_up(runtime);
    warn_of_fixed_keys(running->json, fresh->json);
    return true;
}

void reload(void *context)
{
    struct reloader *reloader = context;
    struct error err;

    if (reloader->runtime->stopping)
        return;

    struct config *fresh = config_load(reloader->sources, &err);
    reloader->last_failed = !fresh || !take(reloader, fresh, &err);
    config_free(fresh);
    if (reloader->last_failed) {
        reloader->failures++;
        log_error(NULL, "the config was not reloaded, and nothing has changed: %s", err.message);
        return;
    }
    reloader->successes++;
    audit_record((struct audit_subject){0}, "config_reload", NULL);
    log_info(NULL, "reloaded the config");
}
