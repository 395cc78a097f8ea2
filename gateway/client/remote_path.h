#pragma once

#include "gateway/client/api.h"

/* A path among the files of a server's session or named workspace. Starts as {0}. */
struct remote_path {
    struct api *api;
    char *route; /* its URL's path, which never ends in a slash */
    char *shown; /* as the user would write it */
    bool is_absolute;
};

void remote_path_clear(struct remote_path *path);
#define AUTO_REMOTE_PATH CLEANUP(remote_path_clear)

/* Whether an operand is SESSION:PATH or @WORKSPACE:PATH, and so not a path on this machine. */
bool remote_path_is_meant(const char *operand);

bool remote_path_parse(struct api *api, const char *operand, struct remote_path *path,
                       struct error *err);

struct remote_path remote_path_child(const struct remote_path *folder, const char *name);

/* The URL's path and query, which the caller frees. `query` may be empty. */
char *remote_path_url(const struct remote_path *path, const char *query);

/* Follows links. False too if nothing is there. */
bool remote_path_is_folder(const struct remote_path *path);
