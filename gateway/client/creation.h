#pragma once

#include "gateway/client/api.h"

/* Creates a session, and returns its model. If its environment must be built first, the progress
 * goes to standard error, unless `is_quiet`. */
json_t *creation_request(struct api *api, const json_t *body, bool is_quiet, struct error *err);

/* The kernels that such a session could have. It may wait for an image in the same way. `profile`
 * and `image` may be NULL. */
json_t *creation_list_kernels(struct api *api, const char *profile, const char *image,
                              bool is_quiet, struct error *err);
