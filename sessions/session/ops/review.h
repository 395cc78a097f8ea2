#pragma once

#include "sessions/session/ops.h"

/* Lists, shows or applies the changes in a session's `cow` mounts, as one of the operations of
 * ops.h. The session may have stopped. Only an admin may apply. The outcome has `review`. */
struct pending *ops_review(struct manager *manager, const struct owner *caller,
                           const struct found *found, const struct profiles *profiles,
                           const struct review_request *request, struct error *err);
