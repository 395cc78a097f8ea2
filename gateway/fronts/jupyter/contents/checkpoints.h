#pragma once

#include "gateway/fronts/jupyter/contents/task.h"

/* A file has one checkpoint, which lies where jupyter_server keeps it. These block. */

/* Whether the task's path is FILE/checkpoints or FILE/checkpoints/ID. A directory may have an entry
 * of that name, so FILE must not be one. */
bool checkpoints_are_meant(struct task *task);

/* Steps, for such a path. */
bool checkpoints_get(struct task *task, struct error *err);
bool checkpoints_post(struct task *task, struct error *err);
bool checkpoints_delete(struct task *task, struct error *err);

/* What follows a change to a file. None can fail the change. */
void checkpoints_make_first(struct task *task, const char *path);
void checkpoints_follow_move(struct task *task, const char *from, const char *to);
void checkpoints_follow_delete(struct task *task, const char *path);
