#pragma once

#include "gateway/http/server.h"
#include "gateway/server/access.h"
#include "gateway/server/cluster_options.h"
#include "gateway/server/front_options.h"
#include "gateway/server/preview_options.h"
#include "protocol/base/log.h"
#include "sessions/session/public.h"
#include "sessions/store/public.h"

/* The config file with the command line's flags laid over it, checked and with defaults filled
 * in. docs/configuration.md describes each key. */
struct config {
    json_t *json; /* owns the strings below */
    const char *token;
    const char *base_url;
    const char *log_level; /* or NULL */
    bool logs_json;
    const char *default_kernel;
    bool keeps_sessions;
    bool mcp_may_apply;
    double linger_s;
    struct profiles profiles;
    struct string_list secrets;
    struct access_options access;
    struct http_server_options http;
    struct manager_options manager;
    struct jupyter_options jupyter;
    struct audit_options audit; /* with no key, and no path if there is to be no audit log */
    char *audit_path;
    struct v1_options v1;
    struct preview_options previews;
    struct cluster_options cluster;
};

struct config_sources {
    const char *file;                 /* may be NULL */
    json_t *overrides;                /* in the file's form; may be NULL */
    const struct string_list *mounts; /* for every profile; may be NULL */

    /* Has the last word on a config that is otherwise complete. May be NULL. */
    bool (*amend)(struct config *config, void *context, struct error *err);
    void *context;
};

struct config *config_load(const struct config_sources *sources, struct error *err);
void config_free(struct config *config);

/* Sets the log's format and level; the level is `usual` unless the config names one. */
void config_set_up_log(const struct config *config, enum log_level usual);

/* $XDG_STATE_HOME/cellblock. The caller frees it. */
char *config_default_state_dir(void);
