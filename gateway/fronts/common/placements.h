#pragma once

#include "gateway/server/router.h"

/* The placements that several fronts' routes have, and the parts for making others. */

/* By the route's first parameter. */
extern const struct placement by_id;
extern const struct placement by_workspace;
extern const struct placement by_snapshot;

/* By the first parameter, unless another node has a snapshot of the body's "name". */
extern const struct placement as_new_snapshot;

/* By the body's "snapshot" or "workspace", or else the Idempotency-Key header, or else on the
 * emptiest node. */
extern const struct placement as_new_session;

/* These copy `id` and `name`. A name may be NULL. */
struct destination destination_of_id(const char *id);
struct destination destination_of_name(const char *holding, const char *name, enum doubt doubt);
struct destination destination_of_workspace(const char *name);
struct destination destination_of_snapshot(const char *name);
struct destination destination_of_new_snapshot(const char *session_id, const char *name);

/* The body if it is a JSON object, and otherwise nothing. */
struct bytes placement_object(struct bytes body);

/* NULL unless the member is a string, and not an empty one. The caller frees it. */
char *placement_text(struct bytes object, const char *key);
