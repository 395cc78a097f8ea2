#pragma once

#include "sessions/commands/internal.h"

/* Holds the output that a session's commands keep to a limit, and that which is in the gateway's
 * memory to another. An ended command's output is in memory only while it is being used. */

/* Call it whenever a command's transcript may have changed in size. */
void memory_count(struct command *command);
void memory_discount(struct command *command);

/* Cuts or unloads output, in any session, until both limits hold. */
void memory_enforce(struct command_table *table);

/* Brings the command's output back from the store if need be. It stays until the caller returns to
 * the loop or enforces the limits, and for as long as the command is followed. */
bool memory_load(struct command *command, struct error *err);

/* Unloads what has not been used lately. Returns whether there will be more to unload. */
bool memory_unload_unused(struct command_table *table);
