#pragma once

#include "protocol/ipc/guest_plan.h"

/* Reads a profile's "isolation" and "vm" into a zeroed plan. A relative path lies under `base`. */
bool isolation_policy_read(struct guest_plan *plan, const json_t *profile, const char *base,
                           struct error *err);

/* Fails, and names what to install, if this host lacks what that kind needs. */
bool isolation_policy_check_host(const struct guest_plan *plan, struct error *err);
