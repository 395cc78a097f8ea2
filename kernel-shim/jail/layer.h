#pragma once

#include <stdbool.h>

#include "kernel-shim/jail/sources.h"

/* Unseals a running jail: its root becomes writable, and its system's directories get overlays.
 * All that is written goes to the root's own tmpfs, so none of it reaches the host, and it ends
 * with the jail. The directories that layout_pin made stay read-only.
 *
 * The caller is in the jail's tree, and `proc_self` is its directory in /proc. A jail that is
 * unsealed already is left as it is. */
bool layer_add(const struct jail_plan *plan, const struct sources *sources, int proc_self,
               struct error *err);
