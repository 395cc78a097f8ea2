#pragma once

#include "gateway/server/config.h"

/* The state directory of a command that needs no server, under "local" in the configured one. When
 * the command ends, only the workspaces that hold files stay there, for retention_s, with
 * this folder and that of unapplied.h. */

#define LOCAL_STATE_REPLACED "replaced" /* what the code replaced or deleted on the host */

/* Returns its path, which the caller frees, and clears up after earlier commands. With a `key`, it
 * is the directory of the last command that had that key. */
char *local_state_choose(struct config *config, const char *key);

/* Call it once the directory is locked. */
void local_state_begin(const char *directory);

/* Says on standard error where the files stay, if there are any. */
void local_state_end(const char *directory, const struct config *config);
