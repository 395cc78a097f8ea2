#pragma once

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"

/* Starts QEMU's microvm and its file servers, for the settings of guest_plan.h. The machine has no
 * disk and no network device. Its console, and what the programs print, go to `log`.
 *
 * Returns the link to the guest, which closes when the machine has ended; or -1. */
int machine_start(struct bytes settings, int log, struct error *err);
