#pragma once

#include "kernel-shim/jail/sources.h"

/* What differs in a jail that holds a guest: see protocol/ipc/guest_plan.h. */

/* As sources_gather, for what the jail itself shows. The plan's own sources are the guest's. */
bool guest_tree_gather_monitor(struct sources *sources, const struct jail_plan *plan,
                               struct error *err);

/* Makes GUEST_TREE in the jail's root, with all that the guest is shown. */
bool guest_tree_build(int root, const struct jail_plan *plan, const struct sources *sources,
                      struct error *err);

/* The relay's argument, which the caller frees; or NULL. */
char *guest_tree_settings(const struct jail_plan *plan, struct error *err);
