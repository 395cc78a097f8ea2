#pragma once

#include <stdint.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"

/* The root that a session's code sees in a guest: the host's GUEST_TREE, with the guest's own
 * devices and temporary files over it. */
struct guest_root {
    int top;
    int fixed; /* the two shares, whole */
    int live;
};

bool guest_root_build(struct guest_root *root, int64_t tmp_bytes, struct error *err);

/* Takes the "mounts" of guest_plan.h. */
bool guest_root_add_mounts(const struct guest_root *root, struct bytes mounts, struct error *err);

/* For the first process of a PID namespace: mounts its /proc, and moves it in. */
bool guest_root_enter(const struct guest_root *root, struct error *err);
