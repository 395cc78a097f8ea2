#pragma once

#include "gateway/fronts/jupyter/contents/task.h"

/* A step: copies the task's `other_path`, a file or a directory, into or to its path. */
bool copying_copy(struct task *task, struct error *err);

/* Makes or replaces `to`, whole or not at all. A new file gets the mode of `from`. A replica
 * always does, and its times too. */
bool copying_copy_file(struct task *task, const char *from, const char *to, bool is_replica,
                       struct error *err);
