#pragma once

#include "sessions/workspace/workspace.h"

/* Workspaces that have a name, and outlive the sessions that use them. Each owner has names of its
 * own. */

bool named_check(const char *name, struct error *err);

/* Fills a zeroed `workspace`, without asking whether it exists. With no `name` it is the directory
 * of all the owner's, whose entries, except hidden ones, are their names. */
bool named_locate(struct workspaces *host, const char *owner, const char *name,
                  struct workspace *workspace, struct error *err);

/* Whether the top of the workspace has an entry of that name; with ".", whether it exists. */
bool named_has(struct workspaces *host, const char *owner, const char *name, const char *entry);

/* One that exists is no error, unless it is held: see hold.h. */
bool named_create(struct workspaces *host, const char *owner, const char *name, bool *is_new,
                  struct error *err);

/* The name is free at once; the files are removed from a thread. No session may be using it. */
bool named_delete(struct workspaces *host, const char *owner, const char *name, struct error *err);

/* A record's setting: [{"name", "path"}], the named workspaces that its jail has beside its own. */
#define VOLUMES_SETTING "volumes"

/* Adds a mount for each in such a list, which may be NULL. */
void named_add_volumes(const struct state_dir *state, const char *owner, const json_t *volumes,
                       struct jail_mounts *mounts);
