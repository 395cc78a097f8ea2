#pragma once

#include "gateway/server/config.h"

/* The folder that `lab` shows, which kernels write to. So nothing that this process, or JupyterLab,
 * runs or obeys may come from it. `folder` is a real path. */

/* Fails if `path`, or any link on the way to it, lies in the folder. Accepts NULL for `path`. */
bool lab_folder_check_outside(const char *folder, const char *path, struct error *err);

/* Takes its paths out of this process's variables, such as an active environment's out of PATH, and
 * relative ones out of the search paths. */
void lab_folder_leave_environment(const char *folder);

/* Its name in the jail's home. The result borrows from `folder`. */
const char *lab_folder_name(const char *folder);

/* Mounts it there in every profile, and leaves out of each the kernels that are installed in it. */
bool lab_folder_mount(struct config *config, const char *folder, struct error *err);
