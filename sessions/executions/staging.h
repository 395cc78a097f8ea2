#pragma once

#include "sessions/executions/options.h"
#include "sessions/kernel/public.h"

/* Code that runs unseen just before and after an execution. Nothing waits for it: a kernel takes
 * its requests in order. */

/* The types under which a Python kernel's results also come as plain JSON, once it is asked to. */
#define STAGING_FRAME_TYPE "application/vnd.cellblock.frame+json" /* a DataFrame, by column */
#define STAGING_CHART_TYPE "application/vnd.cellblock.chart+json" /* what a figure plots */
#define STAGING_VALUE_TYPE "application/vnd.cellblock.value+json" /* a list or a dict */

/* Fails unless these NAME=VALUE can be lent to a kernel of that language. */
bool staging_check_variables(const struct kernel *kernel, const struct string_list *env,
                             struct error *err);

/* What the kernel's present process has been asked to do, which holds until it ends. Starts as {0}.
 */
struct staging {
    bool gives_json;
    bool gives_tables;
};

/* Readies the kernel for a cell with these options, whose variables have passed the check. Call the
 * second once the cell is over, or if it could not be sent. */
void staging_begin(struct staging *staging, struct kernel *kernel,
                   const struct execution_options *options);
void staging_end(struct kernel *kernel, const struct execution_options *options);
