#pragma once

#include "protocol/ipc/jail_plan.h"

/* If the plan has an authority, fills JAIL_TRUST_DIR, and adds it to the roots that the jail's
 * system shows. Call it once those are in place, while the host's files are still in reach. */
bool trust_fill(int root, const struct jail_plan *plan, struct error *err);
