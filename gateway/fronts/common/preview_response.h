#pragma once

#include "gateway/fronts/common/previews.h"

/* What a client is told of the answer of a server in a jail: all that concerns that server alone.
 *
 * Adds names and values to `out`, for the `given` ones that passed port_frame_read_head. `host` is
 * the request's. `visit->found` is not used. */
void preview_response_filter(const struct preview_visit *visit, const char *host,
                             const struct string_list *given, struct string_list *out);
