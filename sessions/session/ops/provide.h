#pragma once

#include "sessions/session/manager.h"
#include "sessions/session/ops/pending.h"

/* The step before ops_create, which gives a session its packages and whatever else takes time. */

struct provide_plan {
    json_t *wishes;   /* an object with "packages" and the like among its members; may be NULL */
    json_t *recorded; /* in place of those: the setting "environment" of a session to be like */
    int64_t wait_s;   /* then the wait fails with the latest progress; 0 for no limit */
};

/* Replaces the request's profile with the one to run under, which is good until the caller returns
 * to the loop. Otherwise it fails. If `*waiting` is then set, the environment is being built: call
 * this again once that has succeeded. Cancelling ends only the wait. */
bool ops_provide(struct manager *manager, struct session_request *request, struct provide_plan plan,
                 struct pending **waiting, struct error *err);

/* The profile whose kernelspecs a session under `profile` would have, for as long as with
 * ops_provide. It differs only if the profile or the plan has an image. NULL is a failure, as
 * there. */
const struct profile *ops_provide_catalog(struct manager *manager, struct owner *caller,
                                          struct profile *profile, struct provide_plan plan,
                                          struct pending **waiting, struct error *err);

/* For a `pending` that ops_provide gave. `on_progress` gets the latest line at once, and then each
 * new one. It must not cancel the operation. */
void ops_follow_build(struct pending *pending, void (*on_progress)(const char *line, void *context),
                      void *context);
