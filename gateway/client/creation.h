#pragma once

#include "gateway/client/api.h"

/* Creates a session, and returns its model. If its environment must be built first, the progress
 * goes to standard error, unless `is_quiet`. */
json_t *creation_request(struct api *api, const json_t *body, bool is_quiet, struct error *err);
