#pragma once

#include <stdbool.h>

#include "sessions/sandbox/public.h"

/* `cellblock doctor`'s check of a profile's GPUs, which it makes from within their jail. */

/* The start of the probe's shell script. What it prints becomes part of the probe's death. The
 * caller frees it. */
char *doctor_gpus_script(const struct gpu_policy *policy);

/* Prints the findings, given that death's text. False if CUDA would not work. */
bool doctor_gpus_report(const struct gpu_policy *policy, const struct jail_plan *jail,
                        const char *output, void (*print)(const struct finding *finding));
