#pragma once

#include "gateway/fronts/jupyter/contents/task.h"

/* Steps: the model of the task's path, with what it asks for. */
bool reading_get(struct task *task, struct error *err);

/* Signs the notebook at `path` as it is. */
bool reading_trust(struct task *task, const char *path, struct error *err);
