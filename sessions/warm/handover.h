#pragma once

#include "sessions/kernel.h"
#include "sessions/launch.h"

/* Whether a spare kernel can stand for one launched as `wanted`. If so, it is told of the
 * difference: an ipykernel can still take another directory, and KERNEL_* variables, which Jupyter
 * clients always send. */
bool handover_begin(struct kernel *spare, const struct launch *wanted);
