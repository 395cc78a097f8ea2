#pragma once

#include "gateway/fronts/jupyter/contents/task.h"

/* Steps. */

/* Saves the model that is the task's body, or one chunk of a file. */
bool saving_put(struct task *task, struct error *err);

/* Makes an untitled one of the task's `type` and `extension`, in the directory at its path. */
bool saving_make_untitled(struct task *task, struct error *err);
