#pragma once

#include "protocol/ipc/guest_plan.h"

/* Shows that a probe ran under another kernel than the host's. Both do nothing for a plain jail. */

/* Lines for the probe's shell. */
const char *guest_script(const struct guest_plan *plan);

/* `output` is what the probe printed. */
void guest_report(json_t *report, const struct guest_plan *plan, const char *output);
