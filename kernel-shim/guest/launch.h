#pragma once

#include "kernel-shim/guest/root.h"

/* Starts cellblock-init as a jail would: first in a PID namespace, as the jail's user, and under
 * its limits and filters. Returns its packet socket, or -1. */
int launch_init(const struct guest_root *root, struct bytes settings, struct error *err);
