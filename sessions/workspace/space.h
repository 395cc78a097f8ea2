#pragma once

#include "sessions/workspace/job.h"

/* What one workspace holds and what its uploads have been promised, so that several at once cannot
 * each take the room that is left. */
struct space;

/* For the loop. */
struct space *space_retain(struct workspaces *host, const char *directory);
void space_forget_unused(struct workspaces *host, size_t kept_count);

/* The rest is for threads. */

/* One more reference, for whoever has one. */
struct space *space_share(struct space *space);

/* Sets `bytes` aside, or fails with ERROR_NO_SPACE. `spare_bytes` are about to be freed. The views
 * among `mounts` count as the workspace does. */
bool space_claim(struct space *space, const struct jail_mounts *mounts, int64_t bytes,
                 int64_t limit_bytes, int64_t spare_bytes, struct error *err);

/* Gives up a reference and its claims, having made the workspace grow by `grown_bytes`. */
void space_release(struct space *space, int64_t claimed_bytes, int64_t grown_bytes);
