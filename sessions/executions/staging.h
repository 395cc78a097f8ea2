#pragma once

#include "protocol/base/string_list.h"
#include "sessions/kernel/kernel.h"

/* Code that runs unseen just before and after an execution. Nothing waits for it: a kernel takes
 * its requests in order. */

/* The types under which a Python kernel's results also come as plain JSON, once it is asked to. */
#define STAGING_FRAME_TYPE "application/vnd.cellblock.frame+json" /* a DataFrame, by column */
#define STAGING_CHART_TYPE "application/vnd.cellblock.chart+json" /* what a figure plots */
#define STAGING_VALUE_TYPE "application/vnd.cellblock.value+json" /* a list or a dict */

/* Holds until the kernel's process ends. It does nothing to a kernel of another language. */
void staging_ask_for_json(struct kernel *kernel);

/* Has IPython run only those statements of the next cell that end before it reaches that line. If
 * no cell follows, call the second. */
void staging_stop_before(struct kernel *kernel, int64_t line);
void staging_forget_stop(struct kernel *kernel);

/* Fails unless these NAME=VALUE can be lent to a kernel of that language. */
bool staging_check_variables(const struct kernel *kernel, const struct string_list *env,
                             struct error *err);

/* The first sets variables that passed the check, and the second puts back what was there. */
void staging_lend_variables(struct kernel *kernel, const struct string_list *env);
void staging_restore_variables(struct kernel *kernel);
