#pragma once

#include "sessions/workspace/workspace.h"

/* Hidden names that stand beside the workspaces, out of any jail's sight, while a file is on its
 * way in or a workspace on its way out. */

/* A new one, which the caller frees. */
char *transit_path_beside(const char *workspace_directory);

/* Removes a file or a tree, on one of the owner's threads. */
void transit_remove(struct workspaces *host, const char *owner, const char *path);

/* Removes those that a crash left. Call it before making any. */
void transit_remove_leftovers(struct workspaces *host);
