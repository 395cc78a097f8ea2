#pragma once

#include "gateway/server/router.h"
#include "sessions/policy/public.h"
#include "sessions/workspace/public.h"

/* Paths and files as E2B names them. */

/* A client's path as an absolute one in the workspace, which the caller frees. It may be relative
 * to the home directory, or start with ~. Anywhere else is an ERROR_UNSUPPORTED, and one of
 * the profile's mounts an ERROR_FORBIDDEN. */
char *entry_resolve_path(const struct profile *profile, const char *path, struct error *err);

/* The same, for a member of the call's body. */
char *entry_read_path(const struct call *call, const char *key, struct error *err);

/* A new EntryInfo; and what is said of an upload. */
json_t *entry_model(const struct file_entry *entry);
json_t *entry_written_model(const struct file_entry *entry);
