#pragma once

#include <jansson.h>

#include "protocol/base/error.h"

/* Turns the `containerEdits` of `holder`, a CDI file or one of its devices, into a new object as
 * in protocol/ipc/jail_gpus.h. Fails if the host lacks a file that they name.
 *
 * A jail's system directories are read-only, and no hook is run. So libraries go into
 * JAIL_GPU_LIBRARIES, with the links that `update-ldcache` and `create-symlinks` would make, and
 * programs into JAIL_PROGRAMS. Sockets, which lead to the host's daemons, are left out. */
json_t *cdi_edits_read(const json_t *holder, struct error *err);
