#pragma once

#include "gateway/cli/lab_plan.h"

/* Runs a gateway for one folder, and JupyterLab on it, until either stops. Returns the exit status.
 */
int lab_local_run(const struct lab_options *options, const char *directory);
