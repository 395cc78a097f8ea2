#pragma once

#include <stdint.h>

#include "protocol/base/error.h"

/* Empties every capability set, the bounding set too, and forbids new privileges and core dumps.
 * The caller holds CAP_SETPCAP, as it does in a user namespace that it made or joined. */
bool privileges_drop(struct error *err);

/* The same, but this program keeps those of the first 32 whose bits are in `mask`. */
bool privileges_drop_all_but(uint32_t mask, struct error *err);

/* The same, and the programs that it runs keep them too. */
bool privileges_pass_on(uint32_t mask, struct error *err);

/* Leaves CAP_SYS_ADMIN, if it is permitted, as the only capability, and makes it effective. */
bool privileges_keep_only_admin(struct error *err);

/* Lowers an RLIMIT_* for good. Zero leaves it alone, and so does a lower limit. */
bool privileges_limit(int resource, uint64_t value, struct error *err);
