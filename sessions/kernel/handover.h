#pragma once

#include "sessions/kernel/kernel.h"
#include "sessions/kernelspec/public.h"

/* Whether a spare kernel can stand for one launched as `wanted`. If so, it is told of the
 * difference: an ipykernel can still take another directory, and KERNEL_* variables, which Jupyter
 * clients always send. */
bool handover_begin(struct kernel *spare, const struct launch *wanted);

/* Has a spare ipykernel run a cell that leaves no trace, so that its first real one is not the one
 * to copy the template's pages. It is prepared for tables too. */
void handover_limber_up(struct kernel *spare);

/* Whether a kernel that is being added to its session was such a spare. */
bool handover_has_prepared_tables(const struct kernel *kernel);
