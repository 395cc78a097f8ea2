#pragma once

#include <event2/event.h>

#include "gateway/server/router.h"

/* A call that waits out something brief, such as the clearing of a stopped session's jail. */
struct postponement_plan {
    bool (*must_wait)(const struct call *call);

    /* As a route's. It runs once there is no need to wait, or else after ten seconds. */
    bool (*handle)(const struct call *call, struct error *err);
};

/* Does what a route's handler does. `plan` is static. A later call has no `subject` or `path`. */
bool postponement_begin(struct event_base *loop, const struct call *call,
                        const struct postponement_plan *plan, struct error *err);
