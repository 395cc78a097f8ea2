#pragma once

#include "gateway/client/api.h"

/* A server's sessions, as far as the token may see them. The caller frees each result. */

/* An array of models, oldest first. `state` is "running", "stopped" or "all". */
json_t *listing_fetch(struct api *api, const char *state, struct error *err);

/* The id of the one session whose id starts with `prefix`. */
char *listing_resolve(struct api *api, const char *prefix, struct error *err);

/* "/v1/sessions/ID" */
char *listing_path(const char *id);

/* A member that is a string, or else "". It is borrowed. */
const char *listing_text(const json_t *model, const char *key);
