#pragma once

#include "sessions/sandbox/public.h"

/* The check of a profile's GPUs, which is made from within their jail. */

/* The start of the probe's shell script. The caller frees it. */
char *gpus_script(const struct gpu_policy *policy);

/* Adds the findings, given what that script printed. */
void gpus_report(json_t *report, const struct gpu_policy *policy, const struct jail_plan *jail,
                 const char *output);
